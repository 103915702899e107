//go:build linux && pausepoints

package hostile

import (
	"testing"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/sema"
)

func TestExplorePrune(t *testing.T) {
	explore(t, []scenario{{"a slot is taken as its run empties", "marks.prune. slot.claim. slot.free. registry.prepare.", func(w *world) {
		home, away := w.sharedSet(), w.sharedSet()
		here, there := must(cond.Open(home, "c")), must(cond.Open(away, "c"))
		var all []*sema.Slot
		for range slotCount {
			all = append(all, slot(home))
		}
		must(here.With(all[0]).Prepare()).Cancel()
		for _, s := range all[1:table.RunSlots] {
			w.ok(s.Release())
		}
		w.party("freer", func() { w.ok(all[0].Release()) })
		w.party("taker", func() {
			s := slot(away)
			must(there.With(s).Prepare())
			w.finally(func() {
				runs := observe.Core(here).(park.Protocol).Policy().Runs
				taken := observe.Read(home).Taken
				if !runs.Has(uint32(s.ID().Index())/table.RunSlots) || taken != slotCount-table.RunSlots+1 {
					w.t.Errorf("a scan passes over slot %d; %d show as taken", s.ID().Index(), taken)
				}
			})
		})
	}}})
}
