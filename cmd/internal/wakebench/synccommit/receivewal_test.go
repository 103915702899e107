//go:build linux

package synccommit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/pgrepl"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/wal"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/syncrep"
)

// receiveWAL starts the real pg_receivewal, and waits until the run may start.
func receiveWAL(r *rig, program, dir string) *exec.Cmd {
	r.t.Helper()
	target := fmt.Sprintf("hostaddr=127.0.0.1 port=%d user=test", r.addr.(*net.TCPAddr).Port)
	cmd := exec.CommandContext(r.ctx, program, "--synchronous", "--no-loop", "--no-password", "--directory", dir, "--dbname", target)
	cmd.Env, cmd.Stderr = []string{"PATH=" + os.Getenv("PATH")}, os.Stderr
	must(r.t, cmd.Start())
	r.t.Cleanup(func() { _ = cmd.Wait() })
	must(r.t, r.Ready(r.ctx))
	return cmd
}

// stored returns what pg_receivewal has of the run's log.
func stored(r *rig, dir string) []byte {
	r.t.Helper()
	var all []byte
	for pos := r.origin; pos < r.log.Flushed(); pos += pgrepl.SegmentSize {
		name := filepath.Join(dir, fmt.Sprintf("%08X%08X%08X", 1, pos>>32, uint32(pos)/pgrepl.SegmentSize))
		if pos+pgrepl.SegmentSize > r.log.Flushed() {
			name += ".partial"
		}
		segment, err := os.ReadFile(name)
		must(r.t, err)
		all = append(all, segment...)
	}
	return all[:r.log.Flushed()-r.origin]
}

func TestPgReceivewalStoresTheBytesCommitted(t *testing.T) {
	program, dir := testenv.Program(t, "pg_receivewal"), t.TempDir()
	const clients, commits = 1000, 20 // more than a segment
	// Each later run finds the directory ahead of its new log.
	for _, route := range (Workload{}).Traits().Routes {
		t.Run(route, func(t *testing.T) {
			spec := testSpec(clients, 0, "pg_receivewal")
			spec.Via, spec.WAL = route, t.TempDir()
			r := newRig(t, spec)
			cmd := receiveWAL(r, program, dir)
			r.commit(commits)
			must(t, r.Report(wakebench.Window{Completed: clients * commits}, new(result.Figures)))

			got := stored(r, dir) // while it runs: an acknowledged commit is there already
			want := make([]byte, len(got))
			_, err := r.disk.File.ReadAt(want, int64(r.origin-wal.Origin))
			must(t, err)
			if !bytes.Equal(got, want) {
				t.Error("the standby's files differ from the primary's")
			}
			var latest [clients]wal.Record
			for at := 0; at < len(got); at += wal.RecordSize {
				record, err := wal.Decode((*[wal.RecordSize]byte)(got[at:]), r.origin+uint64(at))
				must(t, err)
				if record.Sequence != latest[record.Client].Sequence+1 {
					t.Fatalf("%+v follows %+v", record, latest[record.Client])
				}
				latest[record.Client] = record
			}
			for i, c := range r.clients {
				if committed := c.record; latest[i] != committed {
					t.Fatalf("stored %+v last, but %+v was committed", latest[i], committed)
				}
			}

			must(t, cmd.Process.Signal(os.Interrupt))
			must(t, cmd.Wait()) // its goodbye was answered
		})
	}
}

func TestCommitsWaitForPgReceivewal(t *testing.T) {
	program := testenv.Program(t, "pg_receivewal")
	r := newRig(t, testSpec(1, 0, "pg_receivewal"))
	standby := receiveWAL(r, program, t.TempDir()).Process
	r.commit(3)

	must(t, standby.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(standby.Pid, nil, syscall.WUNTRACED, nil)
	must(t, err)
	end := syncrep.Position(r.flushLocally(1))
	brief, cancel := context.WithTimeout(r.ctx, 100*time.Millisecond)
	defer cancel()
	if err := r.primary.Wait(brief, syncrep.Flush, end); !errors.Is(err, syncrep.ErrNotConfirmed) {
		t.Errorf("with the standby stopped, the wait returned %v", err)
	}
	must(t, standby.Signal(syscall.SIGCONT))
	must(t, r.primary.Wait(r.ctx, syncrep.Flush, end))
}

func TestPipelineHoldsItsBatchUntilPgReceivewalHasIt(t *testing.T) {
	program, spec := testenv.Program(t, "pg_receivewal"), testSpec(1, 0, "pg_receivewal")
	spec.Via = result.ViaCall
	r := newRig(t, spec)
	standby := receiveWAL(r, program, t.TempDir()).Process
	must(t, standby.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(standby.Pid, nil, syscall.WUNTRACED, nil)
	must(t, err)
	committed := settest.Go(func() error { return r.clients[0].Do(r.ctx) })
	settest.AwaitWaiters(t, r.primary, 1)
	if len(committed) != 0 {
		t.Error("a commit returned while the standby was stopped")
	}
	must(t, standby.Signal(syscall.SIGCONT))
	settest.Expect(t, committed)
}
