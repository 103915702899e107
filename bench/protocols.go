//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/wakeup/wakeup/internal/wakebench"
	"github.com/wakeup/wakeup/internal/wakebench/groupclear"
	"github.com/wakeup/wakeup/internal/wakebench/replay"
	"github.com/wakeup/wakeup/internal/wakebench/result"
	"github.com/wakeup/wakeup/internal/wakebench/synccommit"
)

var (
	groupClearWorkload groupclear.Workload
	syncRepWorkload    synccommit.Workload
	replayWorkload     replay.Workload
)

func measureGroupClear(ctx context.Context, l *lab, s *sheet) error {
	for _, clients := range []int{1000, crowd} {
		for _, hold := range []time.Duration{0, flush} {
			spec := l.spec(clients, 400*ms)
			spec.Hold = hold
			all, err := l.interleave(ctx, 7, inModes(groupClearWorkload, spec, fourModes...)...)
			if err != nil {
				return err
			}
			where, want := counted(spec.Clients, "client")+", no hold", level
			if hold > 0 {
				where, want = fmt.Sprintf("%s, hold %dus", counted(spec.Clients, "client"), hold.Microseconds()), atLeast(5)
			}
			base, bell := all[0], all[3]
			t := s.table(where, commits.name, "against "+base.name, latencyP99.name, heldShare.name, groupedShare.name, groupSize.name,
				"median group", "p99 group", "runs")
			for _, r := range all {
				sizes := fileOf(r).Results[0].Figures
				t.row(slices.Concat([]string{r.name}, r.against(base, commits), r.show(latencyP99, heldShare, groupedShare, groupSize),
					[]string{sizeAt(sizes, 0.5), sizeAt(sizes, 0.99), r.count()})...)
			}
			s.wantRatio(where, bell, base, commits, want)
		}
	}
	return nil
}

// sizeAt names the bucket of group sizes that holds a quantile.
func sizeAt(f result.Figures, quantile float64) string {
	buckets := sample{Figures: f}.groups().GroupSizes
	var total, seen uint64
	for _, b := range buckets {
		total += b.Groups
	}
	for _, b := range buckets {
		if seen += b.Groups; seen == 0 || float64(seen) < quantile*float64(total) {
			continue
		}
		if b.Min == b.Max {
			return fmt.Sprint(b.Min)
		}
		return fmt.Sprintf("%d-%d", b.Min, b.Max)
	}
	return "no groups"
}

func (l *lab) syncRepSpec(clients int, window time.Duration) wakebench.Spec {
	spec := l.spec(clients, window)
	spec.Flush = flush
	spec.Variant, spec.Standbys, spec.StandbyNames, spec.Level = "all", 1, "*", "flush"
	return spec
}

func measureSyncRep(ctx context.Context, l *lab, s *sheet) error {
	const dissected = 750 // clients at which each change is also run alone
	for _, mode := range []string{perWaiter, doorbell} {
		for _, clients := range []int{1, 128, dissected} {
			variants := []string{"base", "all"}
			if clients == dissected {
				variants = append(variants, "wake-after-unlock", "compute-before-lock", "release-per-drain", "watermark")
			}
			spec := l.syncRepSpec(clients, 300*ms)
			all, err := l.interleave(ctx, 15, inVariants(syncRepWorkload, spec, mode, variants...)...)
			if err != nil {
				return err
			}
			where := code(mode) + ", " + counted(spec.Clients, "client")
			base, changed := all[0], all[1]
			s.compare(where, all, base, commits, senderLocks, clientLocks, blockedShare, watermarkHit)
			s.wantRatio(where, changed, base, commits, level)
			if clients > 1 {
				// Not a ratio: a share can be zero.
				was := base.median(blockedShare)
				s.wantValue(where, changed, blockedShare, goal{"under `base`'s " + percent(was), under(was, blockedShare).holds})
			}
		}
	}

	spec := l.syncRepSpec(crowd, 800*ms)
	all, err := l.interleave(ctx, 4, inModes(syncRepWorkload, spec, perWaiter, doorbell)...)
	if err != nil {
		return err
	}
	where := "`all`, " + counted(spec.Clients, "client")
	s.compare(where, all, all[0], commits, latencyP99, cpuTime)
	s.wantRatio(where, all[1], all[0], commits, atLeast(5))
	return nil
}

func measureReplay(ctx context.Context, l *lab, s *sheet) error {
	records := commits.called("records/s")
	for _, senders := range []int{0, 4} {
		runs := 5
		if senders == 0 {
			runs = 11 // the target is close
		}
		for _, slots := range []int{10, 10_000} {
			spec := l.spec(0, 200*ms)
			spec.MaxSenders, spec.Senders = slots, senders
			all, err := l.interleave(ctx, runs, inVariants(replayWorkload, spec, wakebench.AutoMode, "none", "scan", "registry")...)
			if err != nil {
				return err
			}
			where := fmt.Sprintf("%s, %d in use", counted(slots, "slot"), senders)
			none, registry := all[0], all[2]
			s.compare(where, all, none, records)
			if senders == 0 {
				s.wantRatio(where, registry, none, records, atLeast(0.95))
			}
		}
	}
	return nil
}
