package lock_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/sema"
)

func TestMain(m *testing.M) {
	peertest.Main()
	os.Exit(m.Run())
}

type world = settest.World[*lock.RWMutex]

func plain(set *sema.Set) (*lock.RWMutex, error) { return lock.Open(set, "lock", lock.Config{}) }

func open(t testing.TB, set *sema.Set, repair func() error) *lock.RWMutex {
	t.Helper()
	m, err := lock.Open(set, "lock", lock.Config{Repair: repair})
	settest.Check(t, err)
	return m
}

// write starts a caller that takes the lock and releases it at once.
func write(ctx context.Context, m *lock.RWMutex) <-chan error { return pass(ctx, m.Lock, m.Unlock) }
func read(ctx context.Context, m *lock.RWMutex) <-chan error  { return pass(ctx, m.RLock, m.RUnlock) }

func pass(ctx context.Context, take func(context.Context) error, release func()) <-chan error {
	return settest.Go(func() error {
		err := take(ctx)
		if err == nil {
			release()
		}
		return err
	})
}

// The pair is plain memory, so the race detector checks the ordering too.
func TestWritersExcludeEveryoneAndReadersOnlyWriters(t *testing.T) {
	settest.Each(t, plain, func(t *testing.T, w world) {
		const parties, each = 24, 1000
		var left, right int
		settest.Together(t, parties, func(party int) error {
			m, r := w.At(party), rand.New(rand.NewPCG(uint64(party), 0))
			for range each {
				if r.IntN(2) == 0 || !m.TryLock() {
					if err := m.Lock(t.Context()); err != nil {
						return err
					}
				}
				left++
				right++
				m.Unlock()
				if r.IntN(2) == 0 || !m.TryRLock() {
					if err := m.RLock(t.Context()); err != nil {
						return err
					}
				}
				torn := left != right
				if m.RUnlock(); torn {
					return errors.New("a reader met a writer")
				}
			}
			return nil
		})
		if left != parties*each {
			t.Errorf("counted %d of %d", left, parties*each)
		}
		for _, f := range observe.Read(w.At(0)).Locks {
			if f.Acquired != parties*each {
				t.Errorf("the figures have %d of %d %s holds", f.Acquired, parties*each, f.Name)
			}
		}
	})
}

func TestTriesFailExactlyWhereAWaitWouldBeNeeded(t *testing.T) {
	settest.Each(t, plain, func(t *testing.T, w world) {
		a, b := w.At(0), w.At(1)
		if !a.TryRLock() || !b.TryRLock() || b.TryLock() {
			t.Fatal("readers must share, and keep a writer out")
		}
		a.RUnlock()
		b.RUnlock()
		if !a.TryLock() || a.TryLock() || b.TryLock() || b.TryRLock() {
			t.Fatal("a writer must be alone")
		}
	})
}

func TestAnyGoroutineOfTheHolderMayUnlock(t *testing.T) {
	settest.Each(t, plain, func(t *testing.T, w world) {
		settest.Check(t, w.At(0).Lock(t.Context()))
		waiter := write(t.Context(), w.At(1))
		settest.AwaitAsleep(t, w.Set(0), 1)
		go w.At(0).Unlock()
		settest.Expect(t, waiter)
	})
}

func wantPanic(t *testing.T, text string, f func()) {
	t.Helper()
	defer func() {
		if got, _ := recover().(string); !strings.Contains(got, text) {
			t.Errorf("got panic %q, want %q", got, text)
		}
	}()
	f()
}

func TestUnlockingWhatIsNotHeldPanicsAndChangesNothing(t *testing.T) {
	settest.Each(t, plain, func(t *testing.T, w world) {
		m := w.At(0)
		wantPanic(t, "lock: Unlock", m.Unlock)
		wantPanic(t, "lock: RUnlock", m.RUnlock)
		settest.Check(t, m.RLock(t.Context()))
		wantPanic(t, "lock: Unlock", m.Unlock)
		writer := settest.Go(func() error { return m.Lock(t.Context()) })
		settest.AwaitAsleep(t, w.Set(0), 1)
		wantPanic(t, "lock: Unlock", m.Unlock) // a writer that waits has a claim, but no hold
		m.RUnlock()
		settest.Expect(t, writer)
		wantPanic(t, "lock: RUnlock", m.RUnlock)
		m.Unlock()
		settest.Expect(t, write(t.Context(), w.At(1)))
	})
}

func TestOneProcessCannotUnlockForAnother(t *testing.T) {
	seg, set := settest.Segment(t)
	holder, other := open(t, set, nil), open(t, settest.Attach(t, seg), nil)
	settest.Check(t, holder.Lock(t.Context()))
	wantPanic(t, "lock: Unlock", other.Unlock)
	holder.Unlock()
	settest.Check(t, holder.RLock(t.Context()))
	wantPanic(t, "lock: RUnlock", other.RUnlock)
	open(t, set, nil).RUnlock() // another handle of the same process may
}

func TestContextEndsAWaitAndADeadOneTakesNothing(t *testing.T) {
	settest.Each(t, plain, func(t *testing.T, w world) {
		ctx, cancel := context.WithCancel(t.Context())
		settest.Check(t, w.At(0).Lock(ctx))
		writer, reader := write(ctx, w.At(1)), read(ctx, w.At(2))
		settest.AwaitAsleep(t, w.Set(0), 2)
		cancel()
		settest.Expect(t, writer, context.Canceled)
		settest.Expect(t, reader, context.Canceled)
		w.At(0).Unlock()
		if w.At(0).Lock(ctx) == nil || w.At(0).RLock(ctx) == nil || !w.At(1).TryLock() {
			t.Error("a dead context took the lock")
		}
	})
}

func TestHoldsNeedNoSlot(t *testing.T) {
	_, set := settest.Segment(t)
	m := open(t, set, nil)
	for range settest.Slots {
		_, err := set.Acquire(sema.Goroutine)
		settest.Check(t, err)
	}
	for range 2 * settest.Slots {
		settest.Check(t, m.RLock(t.Context()))
	}
	settest.Expect(t, write(t.Context(), m), sema.ErrNoSlots)
}

func TestUncontendedLockAllocatesNothing(t *testing.T) {
	settest.Each(t, plain, func(t *testing.T, w world) {
		m, ctx := w.At(0), t.Context()
		if n := testing.AllocsPerRun(100, func() {
			settest.Check(t, m.Lock(ctx))
			m.Unlock()
			settest.Check(t, m.RLock(ctx))
			m.RUnlock()
		}); n != 0 {
			t.Errorf("%v allocations", n)
		}
	})
}

func TestDamagedLockNeverFaultsOrSpins(t *testing.T) {
	settest.Damage(t, "lock", lock.Size(settest.Slots), func(set *sema.Set) (func(context.Context), error) {
		m := open(t, set, func() error { return nil })
		return func(ctx context.Context) {
			defer func() {
				// Damage under a holder looks like misuse. Any other panic is a fault.
				if value := recover(); value != nil && !strings.HasPrefix(value.(string), "lock: ") {
					panic(value)
				}
			}()
			if m.Lock(ctx) == nil {
				m.Unlock()
			}
			if m.RLock(ctx) == nil {
				m.RUnlock()
			}
		}, nil
	})
}
