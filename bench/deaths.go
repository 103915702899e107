//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/wakeup/wakeup/bench/internal/deaths"
	"github.com/wakeup/wakeup/bench/internal/glibc"
	"github.com/wakeup/wakeup/internal/wakebench/result"
)

// pollPeriod is shm's. A round ends when a death is noticed, which may be on a
// tick, so only kills spread over a whole period favour no phase.
const pollPeriod = 600 * ms

var (
	firstThrough = figure{"median, first survivor", micros, func(s sample) float64 { return s.firstUS }}
	lastThrough  = figure{"recovery", micros, func(s sample) float64 { return s.lastUS }}
)

// A victim is a named kind of holder.
type victim struct {
	name    string
	subject deaths.Subject
}

func measureDeaths(ctx context.Context, l *lab, s *sheet) error {
	robust, err := glibc.BuildRobust(ctx, l.scratch)
	if err != nil {
		return err
	}
	leader := victim{"group leader", deaths.GroupLeader()}
	alone, err := l.killInTurn(ctx, 200, 0, leader, victim{"proc array lock", deaths.ProcArray()},
		victim{"`lock`, a writer", deaths.LockWriter()}, victim{"`lock`, a reader", deaths.LockReader()},
		victim{"`Weighted`, a permit", deaths.Permit()}, victim{systemV, deaths.SystemV()},
		victim{code("flock"), deaths.Flock()}, victim{robustMutex, deaths.RobustMutex(robust)})
	if err != nil {
		return err
	}
	idlers := l.size(1000)
	crowded, err := l.killInTurn(ctx, 50, idlers, leader)
	if err != nil {
		return err
	}
	survivors, besides := counted(deaths.Survivors, "survivor"), result.FormatCount(idlers)+" idle processes"
	s.recoveries(survivors, alone)
	s.recoveries(survivors+" and "+besides, crowded)
	s.wantQuickRecovery("", alone[0])
	s.wantQuickRecovery("", alone[1])
	s.wantQuickRecovery(besides, crowded[0])
	return nil
}

// killInTurn returns a series for each victim, in which a run is one kill.
func (l *lab) killInTurn(ctx context.Context, kills, idlers int, victims ...victim) (_ []series, err error) {
	var contenders []contender
	for _, v := range victims {
		rig, startErr := deaths.Start(ctx, v.subject, idlers)
		if startErr != nil {
			return nil, fmt.Errorf("%s: %w", v.name, startErr)
		}
		defer func() { err = errors.Join(err, rig.Close()) }()
		contenders = append(contenders, contender{v.name, func(ctx context.Context) (sample, error) {
			first, last, err := rig.Kill(ctx, l.span(pollPeriod))
			return sample{firstUS: first.Seconds() * 1e6, lastUS: last.Seconds() * 1e6}, err
		}})
	}
	return l.interleave(ctx, kills, contenders...)
}

// quantile keeps only the kill that has rank q among the series' recoveries.
func quantile(kills series, q float64) series {
	sorted := slices.Sorted(slices.Values(kills.values(lastThrough)))
	return series{kills.name, []sample{{lastUS: sorted[int(math.Ceil(q*float64(len(sorted))))-1]}}}
}

func (s *sheet) recoveries(label string, all []series) {
	t := s.table(label, "median", "p99", "worst", firstThrough.name, "kills")
	for _, r := range all {
		t.row(slices.Concat([]string{r.name}, r.show(lastThrough), quantile(r, 0.99).show(lastThrough),
			quantile(r, 1).show(lastThrough), r.show(firstThrough), []string{r.count()})...)
	}
}

func (s *sheet) wantQuickRecovery(where string, ours series) {
	const millisecond = 1000 // figures are in microseconds
	s.wantValue(where, ours, lastThrough.called("median recovery"), under(10*millisecond, lastThrough))
	s.wantValue(where, quantile(ours, 1), lastThrough.called("worst recovery"), under(100*millisecond, lastThrough))
}
