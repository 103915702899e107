//go:build linux

package main

import (
	"context"

	"github.com/wakeup/wakeup/bench/internal/inproc"
)

func measureWatermark(ctx context.Context, l *lab, s *sheet) error {
	for _, yield := range []bool{false, true} {
		for _, callers := range []int{16, 256, crowd} {
			load := inproc.Commits{
				Callers: l.size(callers), Yield: yield,
				Warmup: l.span(100 * ms), Duration: l.span(200 * ms), Patience: patience,
			}
			on := func(name string, open func() inproc.Mark) contender {
				return contender{name, func(ctx context.Context) (sample, error) { return sampleOf(load.Run(ctx, open())) }}
			}
			all, err := l.interleave(ctx, 7, on("`syncrep.Watermark`", inproc.WakeupMark), on("Badger `WaterMark`", inproc.BadgerMark))
			if err != nil {
				return err
			}
			where := counted(load.Callers, "caller")
			if yield {
				where += ", yielding before Done"
			}
			s.compare(where, all, all[1], commits, allocations)
		}
	}
	return nil
}
