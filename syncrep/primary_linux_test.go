package syncrep

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/settest"
)

// Each subset of the standbys in turn holds a commit. It must be confirmed just
// if the subset has Count of those that PostgreSQL called sync or quorum.
func TestPicksTheStandbysThatPostgresPicks(t *testing.T) {
	eachPrimary(t, "", func(t *testing.T, commits, senders *Primary) {
		var standbys []*Standby
		for _, name := range postgresStandbys {
			standbys = append(standbys, join(senders, name))
			report(t, standbys[len(standbys)-1], 1)
		}
		pos := Position(1)
		for _, c := range postgresCases {
			if !c.valid {
				continue
			}
			cfg, picked := config(c.setting), uint(0)
			for i, state := range c.states {
				if state == "sync" || state == "quorum" {
					picked |= 1 << i
				}
			}
			wantError(t, commits.Configure(background, cfg))
			for subset := range uint(1) << len(standbys) {
				pos++
				for i, standby := range standbys {
					if subset&(1<<i) != 0 {
						report(t, standby, pos)
					}
				}
				want := bits.OnesCount(subset&picked) >= cfg.Count
				if err := commits.Wait(cancelled, Flush, pos); (err == nil) != want {
					t.Fatalf("%q: held by %06b: got %v, want confirmed: %v", c.setting, subset, err, want)
				}
			}
		}
	})
}

func TestReplyThatMovesBackwardsLowersNothing(t *testing.T) {
	eachPrimary(t, "s1", func(t *testing.T, commits, senders *Primary) {
		standby := join(senders, "s1")
		report(t, standby, 10)
		report(t, standby, 4)
		wantFlushed(t, commits, 10)
		standby.Close()
		report(t, join(senders, "s1"), 2)
		wantError(t, commits.Configure(background, config("ANY 3 (*)")))
		wantFlushed(t, commits, 10)
		commit(commits, 10).wantReleased(t)
	})
}

func TestConfigChangeAloneReleases(t *testing.T) {
	eachPrimary(t, "FIRST 2 (s1, s2)", func(t *testing.T, commits, senders *Primary) {
		report(t, join(senders, "s1"), 5)
		report(t, join(senders, "s2"), 10)
		held, beyond := commit(commits, 10), commit(commits, 11)
		held.wantWaiting(t)
		wantError(t, senders.Configure(background, config("ANY 1 (s1, s2)")))
		held.wantReleased(t)
		beyond.wantWaiting(t)
	})
}

func TestEmptyListReleasesAllAndStopsNewWaits(t *testing.T) {
	eachPrimary(t, "s1", func(t *testing.T, commits, senders *Primary) {
		var queued []waiter
		for level := range Level(levelCount) {
			queued = append(queued, watch(commits.Enqueue(background, level, 10)))
		}
		wantError(t, senders.Configure(background, Config{}))
		for _, w := range append(queued, commit(commits, 20)) {
			w.wantReleased(t)
		}
		wantError(t, senders.Configure(background, config("s1")))
		commit(commits, 10).wantWaiting(t) // no standby ever confirmed it
	})
}

func TestWithdrawnFlushPositionPromotesTheNext(t *testing.T) {
	eachPrimary(t, "s1, s2", func(t *testing.T, commits, senders *Primary) {
		first, w := join(senders, "s1"), commit(commits, 10)
		report(t, first, 1)
		report(t, join(senders, "s2"), 10)
		w.wantWaiting(t)
		report(t, first, 0)
		wantFlushed(t, commits, 10)
		w.wantReleased(t)
	})
}

func TestEveryFailedWaitSaysNotConfirmed(t *testing.T) {
	eachPrimary(t, "s1", func(t *testing.T, commits, senders *Primary) {
		err := commits.Wait(shortly(t), Apply, 1)
		wantError(t, err, ErrNotConfirmed, context.DeadlineExceeded)
		if !strings.Contains(err.Error(), "committed locally, not confirmed") {
			t.Fatalf("the error says %q", err)
		}
		wantError(t, commits.Wait(cancelled, Write, 1), ErrNotConfirmed, context.Canceled)
		wantError(t, commits.Wait(background, levelCount, 1), ErrNotConfirmed)
		w := commit(commits, 1)
		senders.CloseWithError(syscall.EIO)
		w.wantReleased(t, ErrNotConfirmed, ErrClosed, syscall.EIO)
		wantError(t, commits.Wait(background, Flush, 1), ErrNotConfirmed, ErrClosed, syscall.EIO)
	})
}

func TestClosedPrimaryTellsItsSenders(t *testing.T) {
	eachPrimary(t, "s1", func(t *testing.T, commits, senders *Primary) {
		standby := join(senders, "s1")
		commits.CloseWithError(syscall.EIO)
		_, drainErr := standby.Drain(background, replies(1))
		_, connectErr := senders.Connect(background, "s2")
		for _, err := range []error{drainErr, connectErr, standby.Report(background, at(1)), senders.Configure(background, Config{})} {
			wantError(t, err, ErrClosed, syscall.EIO)
		}
		wantFlushed(t, commits, 0)
	})
}

func TestPrimaryStatesItsLimits(t *testing.T) {
	p, long := must(NewPrimary(config("ANY 64 (*)"))), strings.Repeat("x", MaxNameLength+1)
	_, connectErr := p.Connect(background, long)
	for _, err := range []error{
		connectErr,
		p.Configure(background, Config{Count: 1, Names: []string{long}}),
		p.Configure(background, Config{Count: 1, Names: slices.Repeat([]string{"s"}, MaxStandbys+1)}),
	} {
		if err == nil || !strings.Contains(err.Error(), "the limit is") {
			t.Errorf("got %v, want an error that gives the limit", err)
		}
	}
	var last *Standby
	for i := range MaxStandbys {
		wantFlushed(t, p, 0)
		last = join(p, fmt.Sprintf("%0*d", MaxNameLength, i))
		report(t, last, 1)
	}
	wantFlushed(t, p, 1)
	_, err := p.Connect(background, "s")
	wantError(t, err, ErrTooManyStandbys)
	last.Close()
	last.Close()
	wantError(t, last.Report(background, at(2)), ErrClosed)
	join(p, "s")
}

func TestOpenKeepsTheConfigInForce(t *testing.T) {
	seg := newSegment(t)
	openPrimary(seg, "s1")
	commit(openPrimary(peertest.Attach(t, seg), ""), 1).wantWaiting(t)
}

func TestNoCommitIsConfirmedBeforeItsQuorumUnderLoad(t *testing.T) {
	const clients, rounds = 8, 100
	eachPrimary(t, "ANY 2 (*)", func(t *testing.T, commits, senders *Primary) {
		var logEnd atomic.Uint64
		var held [3]atomic.Uint64
		var appended [len(held)]chan struct{}
		var streams, results []<-chan error
		for i := range held {
			appended[i] = make(chan struct{}, 1)
			streams = append(streams, settest.Go(func() (err error) {
				standby, sent := join(senders, fmt.Sprint(i)), 0
				for range appended[i] {
					if sent++; sent%7 == 0 {
						standby.Close()
						standby = join(senders, fmt.Sprint(i))
					}
					held[i].Store(logEnd.Load())
					err = errors.Join(err, standby.Report(background, at(Position(held[i].Load()))))
				}
				return err
			}))
		}
		for client := range clients {
			results = append(results, settest.Go(func() error {
				for range rounds {
					pos := logEnd.Add(1)
					for _, c := range appended {
						select {
						case c <- struct{}{}:
						default:
						}
					}
					err := commits.Wait(background, Level(client%levelCount), Position(pos))
					holds := []uint64{held[0].Load(), held[1].Load(), held[2].Load()}
					if slices.Sort(holds); err != nil || holds[1] < pos {
						return errors.Join(err, errors.New("no quorum holds the commit"))
					}
				}
				return nil
			}))
		}
		for _, result := range results {
			wantError(t, receive(t, result))
		}
		for i, stream := range streams {
			close(appended[i])
			wantError(t, receive(t, stream))
		}
	})
}

func TestStandbyThatReconnectsCannotMeetAQuorumAlone(t *testing.T) {
	for _, setting := range []string{"ANY 2 (s1, s2)", "FIRST 2 (s1, s2)"} {
		eachHome(t, func(t *testing.T, h home) {
			commits, senders := h.primary(t, setting)
			old, fresh, first := join(senders, "s1"), join(senders, "S1"), commit(commits, 5)
			report(t, old, 5)
			report(t, fresh, 9)
			first.wantWaiting(t)
			report(t, join(senders, "s2"), 20)
			first.wantReleased(t)
			report(t, fresh, 12) // the old connection does not hold it back
			wantFlushed(t, commits, 12)
		})
	}
}

func TestOpenerWithAZeroConfigWaivesNobodysStandbys(t *testing.T) {
	seg, set := settest.Segment(t)
	exporter := must(OpenPrimary(background, set, "primary", Config{}))
	open := func(setting string) {
		must(OpenPrimary(background, settest.Attach(t, seg), "primary", must(ParseStandbyNames(setting))))
	}
	open("a")
	open("b")
	waiting := commit(exporter, 5)
	report(t, join(exporter, "b"), 5)
	waiting.wantWaiting(t)
	wantError(t, exporter.Configure(background, Config{})) // this one is meant
	open("a")
	wantError(t, exporter.Wait(background, Flush, 9))
}
