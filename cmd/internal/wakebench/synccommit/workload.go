//go:build linux

package synccommit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/pgrepl"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/wal"
	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
)

// Workload is the syncrep workload.
type Workload struct{}

// Traits implements [wakebench.Workload].
func (Workload) Traits() wakebench.Traits {
	return wakebench.Traits{Name: result.SyncRep, Routes: []string{result.ViaGroup, result.ViaCall, result.ViaAsync}}
}

var variants = map[string]primitive.Changes{
	"base":                primitive.Base,
	"wake-after-unlock":   primitive.WakeAfterUnlock,
	"compute-before-lock": primitive.ComputeBeforeLock,
	"release-per-drain":   primitive.ReleasePerDrain,
	"watermark":           primitive.Watermark,
	"all":                 primitive.All,
}

var levels = map[string]syncrep.Level{"write": syncrep.Write, "flush": syncrep.Flush, "apply": syncrep.Apply}

// settings are the parsed form of a spec's.
type settings struct {
	changes primitive.Changes
	level   syncrep.Level
	config  syncrep.Config
}

func parseSettings(spec wakebench.Spec) (s settings, err error) {
	var known bool
	if s.changes, known = variants[spec.Variant]; !known {
		return s, fmt.Errorf("--variant %q is unknown", spec.Variant)
	}
	if s.level, known = levels[spec.Level]; !known {
		return s, fmt.Errorf("--level %q is unknown", spec.Level)
	}
	if s.config, err = syncrep.ParseStandbyNames(spec.StandbyNames); err != nil {
		return s, fmt.Errorf("--standby-names: %w", err)
	}
	return s, nil
}

// lists is the ledger's own reading of the setting.
func (s settings) lists(standby string) bool {
	return slices.ContainsFunc(s.config.Names, func(name string) bool {
		return name == "*" || strings.EqualFold(name, standby)
	})
}

// needsOutsiders reports whether the built-in standbys cannot make a quorum.
func (s settings) needsOutsiders(builtIn int) bool {
	listed := 0
	for i := range builtIn {
		if s.lists(standbyName(i)) {
			listed++
		}
	}
	return listed < s.config.Count
}

// slots allows two for each connection, three for the leader's own calls, and one for each pipeline client.
func slots(spec wakebench.Spec) int { return spec.Clients + 2*pgrepl.MaxConnections + 3 + spec.Hosts() }

// Size implements [wakebench.Workload].
func (Workload) Size(spec wakebench.Spec) (int, error) {
	s, err := parseSettings(spec)
	if err != nil {
		return 0, err
	}
	if _, err := syncrep.NewPrimary(s.config); err != nil {
		return 0, fmt.Errorf("--standby-names: %w", err)
	}
	if s.config.Count > syncrep.MaxStandbys {
		return 0, fmt.Errorf("--standby-names waits for %d standbys, and at most %d can connect", s.config.Count, syncrep.MaxStandbys)
	}
	if spec.Standbys > 0 && spec.Listen == "" && s.needsOutsiders(spec.Standbys) {
		return 0, fmt.Errorf("--standby-names %q cannot be satisfied by --standbys %d, which are named s1, s2, ...: add more, or --listen for outside ones",
			spec.StandbyNames, spec.Standbys)
	}
	n, piped := slots(spec), 0
	if isPiped(spec) {
		piped = pipeline.Size(n, pipelineConfig(spec))
	}
	return piped + sema.SetSize(n) + procarray.Size(n) + group.Size[wal.Record](n) + cond.Size(n) + syncrep.PrimarySize(n) +
		wal.Size(spec.Clients) + shm.SizeOf[account](accountCount(spec)) + shm.SizeOf[receipt](spec.Clients), nil
}

// shared is the state that needs no slots, and all that a built-in standby opens.
type shared struct {
	settings
	log    *wal.Log
	ledger ledger
}

func openShared(seg *shm.Segment, spec wakebench.Spec) (s shared, err error) {
	if s.settings, err = parseSettings(spec); err != nil {
		return s, err
	}
	mem, err := seg.Region("syncrep.log", wal.Size(spec.Clients))
	if err != nil {
		return s, err
	}
	s.log = wal.Open(mem)
	s.ledger, err = openLedger(seg, spec)
	return s, err
}

type flushState struct {
	ns atomic.Uint64 // spent flushing
	// The log's file has no name, so workers open the leader's descriptor.
	pid, fd int64
}

type instance struct {
	shared
	env      *wakebench.Env
	set      *sema.Set
	array    *procarray.Array
	flushes  *group.Group[wal.Record]
	flushed  *cond.Registry // where the senders wait
	primary  *syncrep.Primary
	receipts []receipt
	flushing *flushState
	disk     *wal.Disk // nil without --wal

	// These are nil on the route by a group, and the connection is in a process without clients.
	pipeline   *pipeline.Pipeline
	connection *pipeline.Client
}

// Open implements [wakebench.Workload].
func (Workload) Open(env *wakebench.Env) (wakebench.Instance, error) {
	in := &instance{env: env}
	if err := in.open(); err != nil {
		return nil, err
	}
	return in, nil
}

func (in *instance) open() (err error) {
	env := in.env
	if in.shared, err = openShared(env.Segment, env.Spec); err != nil {
		return err
	}
	if in.receipts, err = shm.Slice[receipt](env.Segment, "syncrep.receipts", env.Spec.Clients); err != nil {
		return err
	}
	flushing, err := shm.Slice[flushState](env.Segment, "syncrep.flushing", 1)
	if err != nil {
		return err
	}
	in.flushing = &flushing[0]
	if in.set, err = env.OpenSet(slots(env.Spec), wakebench.AllProcsWake); err != nil {
		return err
	}
	if in.array, err = procarray.Open(in.set, "syncrep.array", procarray.Config{
		Resolve: func(context.Context, procarray.ID) error { return nil }, // there is no data to settle
	}); err != nil {
		return err
	}
	if in.flushes, err = group.Open(in.set, "syncrep.flushes", group.Config[wal.Record]{Run: in.flush}); err != nil {
		return err
	}
	if in.flushed, err = cond.Open(in.set, "syncrep.flushed"); err != nil {
		return err
	}
	if in.primary, err = syncrep.OpenPrimary(context.Background(), in.set, "syncrep.primary", in.config); err != nil {
		return err
	}
	primitive.UseOnly(in.primary, in.changes)
	if isPiped(env.Spec) {
		if err := in.openPipeline(); err != nil {
			return err
		}
	}
	return in.openDisk()
}

func (in *instance) openDisk() (err error) {
	var file *os.File
	switch {
	case in.env.Spec.WAL == "" || in.env.Role == wakebench.RoleObserver:
		return nil
	case in.env.Role == wakebench.RoleLeader:
		if file, err = wakebench.CreateUnnamed(in.env.Spec.WAL); err == nil {
			in.flushing.pid, in.flushing.fd = int64(os.Getpid()), int64(file.Fd())
		}
	default:
		file, err = os.OpenFile(fmt.Sprintf("/proc/%d/fd/%d", in.flushing.pid, in.flushing.fd), os.O_WRONLY, 0)
	}
	if err != nil {
		return fmt.Errorf("open the log: %w", err)
	}
	in.disk = &wal.Disk{File: file}
	return nil
}

// Primitives implements [wakebench.Observed].
func (in *instance) Primitives() map[string]observe.Source {
	if in.pipeline != nil {
		return map[string]observe.Source{"array": in.array, "pipeline": in.pipeline, "primary": in.primary}
	}
	return map[string]observe.Source{"array": in.array, "flush": in.flushes, "primary": in.primary}
}

func (in *instance) Close() (err error) {
	if in.connection != nil {
		err = in.connection.Close()
	}
	if in.disk != nil {
		err = errors.Join(err, in.disk.File.Close())
	}
	return err
}

// note tells the user something, on the standard error that all processes share.
func note(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
