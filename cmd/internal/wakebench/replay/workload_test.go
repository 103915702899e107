//go:build linux

package replay

import (
	"io"
	"os"
	"testing"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/wake"
)

func TestMain(m *testing.M) {
	wakebench.RunIfChild(Workload{})
	os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1") // for the children
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A run ends only when every sender has been woken for the end of the log.
func TestEveryVariantRunsToTheEnd(t *testing.T) {
	for _, senders := range []int{0, 5} {
		plan, err := wakebench.NewPlan(Workload{}, wakebench.Options{
			Modes: []string{"per-waiter", "doorbell-futex"}, Variants: []string{"none", "scan", "registry"}, MaxSenders: []int{100}, Runs: 1,
			Settings: wakebench.Settings{Transactions: 2000, Watchdog: 3 * time.Minute, Senders: senders},
		})
		must(t, err)
		file := result.NewFile("test")
		must(t, plan.Run(t.Context(), wakebench.Outputs{Results: file, Progress: io.Discard}))
		if len(file.Results) != 6 {
			t.Errorf("%d results", len(file.Results))
		}
		for _, r := range file.Results {
			if r.Completed < 2000 || r.MaxSenders != 100 {
				t.Errorf("%s: %d records, %d slots", r.Variant, r.Completed, r.MaxSenders)
			}
		}
	}
}

func TestOnlyTheSendersOfThePositionThatMovedAreWoken(t *testing.T) {
	for variant := range methods {
		for moved := range kinds {
			spec := wakebench.Spec{Variant: variant, MaxSenders: 10, Settings: wakebench.Settings{Senders: int(kinds)}}
			size, err := Workload{}.Size(spec)
			must(t, err)
			seg, err := shm.CreateAnonymous(size + 1<<20)
			must(t, err)
			defer seg.Close()
			opened, err := Workload{}.Open(&wakebench.Env{Spec: spec, Mode: wakebench.Mode{Sleep: sema.Goroutine, Backend: wake.Futex}, Segment: seg})
			must(t, err)
			_, err = opened.Lead(t.Context())
			must(t, err)

			in := opened.(*instance)
			var tickets [kinds]interface{ Ready() <-chan struct{} }
			for k := range kinds {
				if slot := in.senders[k].slot; in.method == byScan {
					tickets[k], err = slot.Prepare()
				} else {
					tickets[k], err = in.registries[k].With(slot).Prepare()
				}
				must(t, err)
			}
			must(t, in.advance(moved, 1))
			for k, ticket := range tickets {
				woken := false
				select {
				case <-ticket.Ready():
					woken = true
				default:
				}
				if woken != (kind(k) == moved && in.method != byNothing) {
					t.Errorf("%s: position %d moved, and sender %d woken: %v", variant, moved, k, woken)
				}
			}
		}
	}
}
