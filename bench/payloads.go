//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/wakeup/wakeup/internal/wakebench"
	"github.com/wakeup/wakeup/internal/wakebench/result"
)

func measurePayloads(ctx context.Context, l *lab, s *sheet) error {
	ours, peers := code(result.ViaCall), []string{socket, shmipcStreams, shmipcBatched}
	where := []string{"request", "callers"}
	rates := s.table(slices.Concat(where, []string{"commits/s, " + ours}, peers, []string{"runs"})...)
	ratios := s.table(slices.Concat(where, []string{ours + " against " + peers[0]}, peers[1:])...)
	costs := s.table(slices.Concat(where, []string{cpuTime.name + ", " + ours}, peers)...)
	for i, payload := range []int{64, 4 << 10, 64 << 10} {
		for j, callers := range []int{4, 256, crowd} {
			if l.quick && i != j {
				continue // each size and each count once is enough for a smoke run
			}
			spec := l.callSpec(callers, 300*ms)
			spec.Payload = payload
			spec.Warmup = l.span(150 * ms) // every buffer must have been touched
			contenders := []contender{inMode(commitWorkload, spec, wakebench.AutoMode)}
			for _, name := range peers {
				contenders = append(contenders, byPeer(spec, name))
			}
			all, err := l.interleave(ctx, 9, contenders...)
			if err != nil {
				return fmt.Errorf("%s, %s: %w", byteSize(payload), counted(spec.Clients, "caller"), err)
			}
			label := []string{byteSize(payload), result.FormatCount(spec.Clients)}
			var gains []string
			for _, theirs := range all[1:] {
				_, shown := ratio(all[0], theirs, commits)
				gains = append(gains, shown)
			}
			rates.row(slices.Concat(label, medians(all, commits), []string{all[0].count()})...)
			ratios.row(slices.Concat(label, gains)...)
			costs.row(slices.Concat(label, medians(all, cpuTime))...)
		}
	}
	return nil
}

func byteSize(n int) string {
	if n < 1<<10 {
		return fmt.Sprintf("%d B", n)
	}
	return fmt.Sprintf("%d KiB", n>>10)
}
