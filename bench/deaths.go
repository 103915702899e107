//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/wakeup/wakeup/cmd/bench/internal/deaths"
	"github.com/wakeup/wakeup/cmd/bench/internal/glibc"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// pollPeriod is shm's. A round ends when a death is noticed, which may be on a
// tick, so only kills spread over a whole period favour no phase.
const pollPeriod = 600 * ms

var recovery = cost("time to recover", micros, func(s sample) float64 { return s.recoveryUS })

// A victim is a named kind of holder.
type victim struct {
	name    string
	subject deaths.Subject
}

func measureDeaths(s *sheet) {
	robust, err := glibc.BuildRobust(s.ctx, s.scratch)
	if !s.ok(err) {
		return
	}
	leader := victim{"group leader", deaths.GroupLeader()}
	all := s.killInTurn(40, 0, victim{code("flock"), deaths.Flock()}, victim{"`lock`, a writer", deaths.LockWriter()},
		victim{robustMutex, deaths.RobustMutex(robust)},
		leader, victim{"proc array lock", deaths.ProcArray()}, victim{"`lock`, a reader", deaths.LockReader()},
		victim{"`Weighted`, a permit", deaths.Permit()}, victim{systemV, deaths.SystemV()})
	const where = "a holder is killed"
	s.headlines.row(comparison{where: where, ours: all[1], theirs: all[2]}.cells(recovery)...)
	s.show(comparison{where: where, ours: all[1], theirs: all[0]}, recovery)

	idlers := s.size(1000)
	leader.name += ", beside " + result.FormatCount(idlers) + " idle processes"
	t := s.table("holder", "median", "worst", "kills")
	for _, r := range append(all[3:], s.killInTurn(30, idlers, leader)...) {
		t.row(r.name, micros(r.median(recovery)), micros(slices.Max(append(r.values(recovery), 0))), r.count())
	}
}

// killInTurn returns a series for each victim, in which a run is one kill.
func (s *sheet) killInTurn(kills, idlers int, victims ...victim) []series {
	var contenders []contender
	for _, v := range victims {
		if s.err != nil {
			break
		}
		rig, err := deaths.Start(s.ctx, v.subject, idlers)
		if err != nil {
			s.err = fmt.Errorf("%s: %w", v.name, err)
			break
		}
		defer func() { s.ok(rig.Close()) }()
		contenders = append(contenders, contender{v.name, func(ctx context.Context) (sample, error) {
			last, err := rig.Kill(ctx, s.span(pollPeriod))
			return sample{recoveryUS: result.Micros(last)}, err
		}})
	}
	if s.err != nil {
		return make([]series, len(victims))
	}
	return s.repeat("kills", kills, contenders...)
}
