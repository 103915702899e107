package syncrep

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/lwlock"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/sema"
)

// A Level is how far a standby must have taken a commit.
type Level uint8

// The levels, as in PostgreSQL's synchronous_commit.
const (
	Write Level = iota // handed to its operating system
	Flush              // on its durable storage
	Apply              // replayed, and visible to its queries

	levelCount = 3
)

// String returns "write", "flush" or "apply".
func (l Level) String() string {
	if l >= levelCount {
		return fmt.Sprintf("Level(%d)", uint8(l))
	}
	return [...]string{"write", "flush", "apply"}[l]
}

func (l Level) unknown() error { return fmt.Errorf("unknown %v", l) }

const (
	// MaxStandbys is the most standbys that can be connected to a Primary, and
	// the most names that its Config can list.
	MaxStandbys = 64
	// MaxNameLength is the longest standby name, in bytes, as in PostgreSQL.
	MaxNameLength = 63
)

type storedName struct {
	length uint8
	bytes  [MaxNameLength]byte
}

func storeName(name string) (stored storedName) {
	stored.length = uint8(copy(stored.bytes[:], name))
	return stored
}

func (n *storedName) String() string { return string(n.bytes[:min(n.length, MaxNameLength)]) }

type storedConfig struct {
	rule  rule
	count uint64
	names [MaxStandbys]storedName
}

func (s *storedConfig) load() Config {
	cfg := Config{Method: s.rule.method(), Count: s.rule.count()}
	for i := range min(s.count, MaxStandbys) {
		cfg.Names = append(cfg.Names, s.names[i].String())
	}
	return cfg
}

type primaryState struct {
	// version is odd while the rule or the priorities are changing, so that a
	// sender can read them without the lock. It also moves when a standby goes.
	version  atomic.Uint64
	rule     atomic.Uint64
	extent   atomic.Uint32 // no standby at or above it has ever connected
	_        [44]byte
	standbys [MaxStandbys]standbyState

	// A new config is written beside the old and takes over in one store, so a
	// death leaves one or the other.
	configured atomic.Uint64 // how many there have been; the latest is at that count mod 2
	configs    [2]storedConfig
	assumed    atomic.Bool // the first was only an opener's zero Config; written before configured
}

// isOpenTo reports whether an opener's cfg is to apply. One that asks for no standbys, as an
// exporter's does, must not waive those of an opener that comes later.
func (s *primaryState) isOpenTo(cfg Config) bool {
	configured := s.configured.Load()
	return configured == 0 || configured == 1 && s.assumed.Load() && len(cfg.Names) != 0
}

type primary struct {
	queues
	replication *primaryState
	changes     primitive.Changes
}

func newPrimary() *primary {
	p := &primary{queues: queues{waives: true, names: []string{Write.String(), Flush.String(), Apply.String()}}}
	p.UseOnly(primitive.All)
	return p
}

func (p *primary) Place(l *table.Layout) {
	p.queues.Place(l)
	p.replication = table.Place[primaryState](l)
}

func (p *primary) Start(host park.Host) { p.start(host, p.refresh) }

// UseOnly is for the benchmark; see primitive.UseOnly.
func (p *primary) UseOnly(changes primitive.Changes) {
	p.changes, p.watermark = changes, changes&primitive.Watermark != 0
}

// A Primary holds commits until their standbys confirm them. It is safe for
// concurrent use.
//
// A candidate is a standby that is listed, connected and caught up, and has
// reported a flush position. FIRST k releases what the k best-placed candidates
// all hold, and ANY k what any k of them hold, at each level. With fewer than k
// candidates nothing is released. Connections that share a name count as one. With an empty list nothing waits.
type Primary struct {
	reporter
	view primitive.View[*primary]
}

// NewPrimary returns a Primary for one process.
func NewPrimary(cfg Config) (*Primary, error) {
	return OpenPrimary(context.Background(), primitive.Private(), "", cfg)
}

// OpenPrimary returns the Primary called name on set. If there is none it
// creates one with cfg, for which it borrows a slot; an existing one keeps its
// Config, unless all that it has had is an opener's zero one. On a set in ordinary memory, every call makes a new Primary.
func OpenPrimary(ctx context.Context, set *sema.Set, name string, cfg Config) (*Primary, error) {
	if err := checkConfig(cfg); err != nil {
		return nil, err
	}
	view, reporter, err := primitive.Open(set, name, kind.Kind{Family: kind.Primary}, newPrimary())
	if err == nil && view.Core.replication.isOpenTo(cfg) {
		err = view.Call(ctx, func(call park.Call) error { return view.Core.configure(ctx, call, cfg, false) })
	}
	if err != nil {
		return nil, fmt.Errorf("syncrep: open primary %q: %w", name, err)
	}
	return &Primary{reporter, view}, nil
}

// PrimarySize returns the segment space that OpenPrimary needs on a set with
// that many slots.
func PrimarySize(slots int) int { return primitive.Size(slots, newPrimary()) }

// With returns a view of p that sleeps on slot, for the goroutine that owns
// it. Without one, a process's waits at each level share one slot of the set, and
// any other call, ticket or Standby borrows its own. Either can fail with [sema.ErrNoSlots].
//
// The slot must be of the set that was given to Open. With any other, and so on a
// primitive that was made without a set, calls fail with [sema.ErrForeignSlot].
func (p *Primary) With(slot *sema.Slot) *Primary {
	return &Primary{p.reporter, p.view.With(slot)}
}

// Wait sleeps until the standbys hold the log up to pos at level, or the list
// is emptied. Call it after the commit is durable locally. Any error, the end
// of ctx included, matches [ErrNotConfirmed].
func (p *Primary) Wait(ctx context.Context, level Level, pos Position) error {
	if level >= levelCount {
		return notConfirmed(level.unknown())
	}
	return notConfirmed(p.view.Core.wait(ctx, p.view.Handle, level, pos))
}

// Enqueue is the first half of Wait, for a caller that has other work to do or
// wants to select. ctx covers only the short wait for the queue's lock.
func (p *Primary) Enqueue(ctx context.Context, level Level, pos Position) (Ticket, error) {
	if level >= levelCount {
		err := level.unknown()
		return Ticket{&p.view.Core.queues, park.Failed(err), true}, notConfirmed(err)
	}
	ticket, err := p.view.Core.enqueue(ctx, p.view.Handle, level, pos)
	ticket.primary = true
	return ticket, notConfirmed(err)
}

// Position returns the highest position that has been confirmed at level. It
// never falls, whatever standbys report and however the Config changes. It is
// zero for an unknown level, and once the segment is closed.
func (p *Primary) Position(level Level) Position {
	if level >= levelCount {
		return 0
	}
	return p.view.Core.position(level)
}

// Configure replaces the Config in every process, and releases whoever the new
// one satisfies. An empty list releases everyone and stops new waits, in one step.
func (p *Primary) Configure(ctx context.Context, cfg Config) error {
	if err := checkConfig(cfg); err != nil {
		return err
	}
	return p.view.Call(ctx, func(call park.Call) error { return p.view.Core.configure(ctx, call, cfg, true) })
}

// CloseWithError is [Queue.CloseWithError] for all three levels. Senders get the
// same error from their next Drain or Report.
func (p *Primary) CloseWithError(cause error) { p.view.Core.close(cause) }

// ListErrors is [Queue.ListErrors].
func (p *Primary) ListErrors(list ...error) error { return p.view.Core.listErrors(list) }

func checkConfig(cfg Config) error {
	if len(cfg.Names) > MaxStandbys {
		return fmt.Errorf("syncrep: invalid config: %d names, and the limit is %d", len(cfg.Names), MaxStandbys)
	}
	for _, name := range cfg.Names {
		if err := checkName(name); err != nil {
			return err
		}
	}
	return cfg.validate()
}

func checkName(name string) error {
	if len(name) > MaxNameLength {
		return fmt.Errorf("syncrep: standby name %q has %d bytes, and the limit is %d", name, len(name), MaxNameLength)
	}
	return nil
}

func (p *primary) configure(ctx context.Context, call park.Call, cfg Config, replace bool) error {
	if err := p.lock.Lock(ctx, call, senderClass); err != nil {
		return err
	}
	var wakes park.Wakes
	defer p.unlockWith(&wakes)
	configured := p.replication.configured.Load()
	if !replace && !p.replication.isOpenTo(cfg) {
		return nil
	}
	if err := p.refusal(); err != nil {
		return err
	}
	stored := &p.replication.configs[(configured+1)%2]
	stored.rule, stored.count = makeRule(cfg.Method, cfg.Count), uint64(len(cfg.Names))
	for i, name := range cfg.Names {
		stored.names[i] = storeName(name)
	}
	if configured == 0 {
		p.replication.assumed.Store(!replace && len(cfg.Names) == 0)
	}
	// An opener that finds the config counted takes no lock, and its first Wait must not be waived.
	if len(cfg.Names) != 0 {
		p.state.waived.Store(false)
	}
	hook.At("primary.configure.written")
	p.replication.configured.Add(1)
	p.applyConfig()
	p.refresh(lwlock.Routine)
	p.catchUp(&wakes)
	return nil
}

// applyConfig derives the rule and the priorities from the stored config and
// the connected standbys. It needs the lock.
func (p *primary) applyConfig() {
	state := p.replication
	configured := state.configured.Load()
	if configured == 0 {
		return
	}
	stored := &state.configs[configured%2]
	cfg := stored.load()
	state.version.Or(1)
	hook.At("primary.apply.begun")
	state.rule.Store(uint64(stored.rule))
	var names []string
	for i := range p.standbys() {
		standby, name := &state.standbys[i], state.standbys[i].name.String()
		names = append(names, name)
		standby.priority.Store(uint32(cfg.priority(name)))
		standby.namesake.Store(uint32(slices.IndexFunc(names, func(other string) bool { return equalFoldASCII(name, other) })))
	}
	state.version.Add(1)
	p.state.waived.Store(len(cfg.Names) == 0)
	// A watcher may look only after the waiver has been lifted again.
	if len(cfg.Names) == 0 {
		p.state.epoch.Add(1)
		hook.At("primary.apply.waived")
	}
	p.state.settled.Store(p.state.epoch.Load())
}

// refresh raises the released positions to what the standbys hold, and
// disconnects those that have gone. It needs the lock.
func (p *primary) refresh(work lwlock.Work) {
	repair := work&lwlock.Repair != 0
	if repair {
		p.applyConfig()
	}
	var gone uint64 // a bit for each standby
	standbys := p.standbys()
	for i := range standbys {
		if standbys[i].leaving.Load() || repair && p.isOrphan(&standbys[i]) {
			gone |= 1 << i
		}
	}
	// Their last replies may not have been released yet, and still count.
	held, _ := p.held(-1)
	p.raise(held)
	if gone == 0 {
		return
	}
	for i := range standbys {
		if gone&(1<<i) != 0 {
			standbys[i].disconnect()
		}
	}
	p.replication.version.Add(2)
	held, _ = p.held(-1)
	p.raise(held)
}

// isOrphan reports whether a standby's sender has died or closed its set.
func (p *primary) isOrphan(standby *standbyState) bool {
	id := standby.slot.Load()
	return id != 0 && !p.host.Present(id)
}

func (p *primary) raise(held positions) {
	for level, pos := range held {
		p.levels[level].raise(pos)
	}
}
