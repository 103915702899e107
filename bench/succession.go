//go:build linux

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"

	"github.com/wakeup/wakeup/cmd/bench/internal/succession"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

func measureSuccession(s *sheet) {
	var contenders []contender
	for _, callers := range []int{1, s.size(256)} {
		for _, end := range []struct {
			name string
			sig  syscall.Signal
		}{{"its context is cancelled", syscall.SIGTERM}, {"it is killed", syscall.SIGKILL}} {
			contenders = append(contenders, contender{fmt.Sprintf("%s, with %d calling", end.name, callers), func(ctx context.Context) (sample, error) {
				longest, err := succession.LongestCall(ctx, callers, s.span(100*ms)+rand.N(s.span(pollPeriod)), end.sig)
				return sample{recoveryUS: result.Micros(longest)}, err
			}})
		}
	}
	t := s.table("the leader goes because", "longest call: median", "worst", "rounds")
	for _, r := range s.repeat("successions", 40, contenders...) {
		t.row(r.name, micros(r.median(recovery)), micros(slices.Max(append(r.values(recovery), 0))), r.count())
	}
}
