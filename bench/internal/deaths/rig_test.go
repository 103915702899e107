//go:build linux

package deaths

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/shm"
)

func TestMain(m *testing.M) {
	child.Main()
	os.Exit(m.Run())
}

// A sieve is a lock that keeps nobody out.
type sieve struct{}

func (sieve) hold(during func()) error { during(); return nil }
func (sieve) pass() (int64, error)     { return wakebench.Now(), nil }

var sieveUser = register("sieve", func(string) (lock, error) { return sieve{}, nil })

func TestGettingThroughBeforeTheKillFailsTheRound(t *testing.T) {
	r, err := Start(t.Context(), func() (site, error) { return inMemory(sieveUser) }, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	if _, err := r.Kill(t.Context(), time.Millisecond); err == nil || !strings.Contains(err.Error(), "before the kill") {
		t.Errorf("got %v, want a complaint about an early survivor", err)
	}
}

func TestARigOutlivesItsVictimsAndLeavesNoSegment(t *testing.T) {
	r, err := Start(t.Context(), GroupLeader(), 1)
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if _, err := r.Kill(t.Context(), time.Millisecond); err != nil {
			t.Error(err)
			break
		}
	}
	if err := r.Close(); err != nil {
		t.Error(err)
	}
	if err := shm.Remove(r.site.place); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("removing the segment after Close: %v, want it gone", err)
	}
}
