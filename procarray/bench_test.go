package procarray

import (
	"fmt"
	"testing"
)

// crowded returns an array in which one very old transaction is open, and after it every
// other one of the latest.
func crowded(b *testing.B, running int) (a *Array, p *Proc, latest ID) {
	a, ctx := must(New(Config{})), b.Context()
	must(must(a.Join(ctx)).ID(ctx))
	p = must(a.Join(ctx))
	for i := -1_000_000; i < running; i++ {
		if i >= 0 {
			must(must(a.Join(ctx)).ID(ctx))
		}
		latest = must(p.ID(ctx))
		must(0, p.Commit(ctx))
	}
	return a, p, latest
}

func BenchmarkBesideOpenTransactions(b *testing.B) {
	for _, running := range []int{64, 4096, 65_536} {
		a, p, latest := crowded(b, running)
		ctx, snap := b.Context(), new(Snapshot)
		must(0, p.Snapshot(ctx, snap))
		recent := func(i int) ID { return latest - ID(i*7919&(2*running-1)) }
		for _, c := range []struct {
			name string
			call func(i int)
		}{
			{"Visible", func(i int) { snap.Visible(recent(i)) }},
			{"InProgress", func(i int) { must(a.InProgress(ctx, recent(i))) }},
			{"Snapshot", func(int) { snap.taker = nil; must(0, p.Snapshot(ctx, snap)) }},
			{"ID+Commit", func(int) { must(p.ID(ctx)); must(0, p.Commit(ctx)) }},
		} {
			b.Run(fmt.Sprint(c.name, "/", running), func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					c.call(i)
				}
			})
		}
	}
}

func BenchmarkLeaveWithATransactionOpen(b *testing.B) {
	for _, members := range []int{5000, 50_000} {
		b.Run(fmt.Sprint(members), func(b *testing.B) {
			a, ctx, procs := must(New(Config{})), b.Context(), make([]*Proc, members)
			for b.Loop() {
				b.StopTimer()
				for i := range procs {
					procs[i] = must(a.Join(ctx))
					must(procs[i].ID(ctx))
				}
				b.StartTimer()
				for _, p := range procs {
					p.Leave()
				}
			}
		})
	}
}
