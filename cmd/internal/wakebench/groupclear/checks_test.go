//go:build linux

package groupclear

import (
	"errors"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
)

// open returns an instance in ordinary memory, with two clients.
func open(t *testing.T) (in *instance, a, b *client) {
	t.Helper()
	set := must(sema.NewSet(sema.SetConfig{Slots: 3}))
	t.Cleanup(func() { set.Close() })
	in = &instance{new(wakebench.Env), set, must(procarray.Open(set, "array", procarray.Config{})), make([]stage, 2)}
	return in, must(in.Client(t.Context(), 0)).(*client), must(in.Client(t.Context(), 1)).(*client)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func fails(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("error: %v, want %q", err, want)
	}
}

func TestCommitThatIsStillRunningIsCaught(t *testing.T) {
	_, a, b := open(t)
	// a believes that it committed a transaction that b keeps open.
	a.last = must(b.proc.ID(t.Context()))
	fails(t, a.Do(t.Context()), "early wake")

	// A later commit raises xmax past it, so that only its bit can tell.
	running := a.last
	a.last = 0
	if err := a.Do(t.Context()); err != nil {
		t.Fatal(err)
	}
	a.last = running
	fails(t, a.Do(t.Context()), "early wake")
}

func TestLeftoverTokenIsCaught(t *testing.T) {
	in, a, b := open(t)
	if err := errors.Join(in.set.Post(a.slot.ID()), b.Close()); err != nil {
		t.Fatal(err)
	}
	fails(t, a.Close(), "left over")
}

func TestEndedTransactionsMustMatchCommits(t *testing.T) {
	in, a, _ := open(t)
	leader := must(in.Lead(t.Context()))
	report := func(commits uint64) error {
		return leader.Report(wakebench.Window{Completed: commits}, new(result.Figures))
	}
	if err := errors.Join(a.Do(t.Context()), report(1)); err != nil {
		t.Fatal(err)
	}
	fails(t, report(0), "both should be 1")
	must(a.proc.ID(t.Context()))
	fails(t, report(2), "both should be 3")
}
