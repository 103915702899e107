package settest

import (
	"testing"

	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/sema"
)

// Slot returns a slot of any kind of set, even one that has none to acquire.
func Slot(t testing.TB, set *sema.Set) (slot *sema.Slot) {
	t.Helper()
	view, _, err := primitive.Open(set, "stateless", kind.Kind{Family: kind.Registry}, stateless{})
	Check(t, err)
	_, err = view.Hold(t.Context(), func(call park.Call) error {
		slot = primitive.Slot(call)
		return nil
	})
	Check(t, err)
	return slot
}

// stateless is the park.Protocol that does nothing.
type stateless struct{}

func (stateless) Place(*table.Layout)               {}
func (stateless) Start(park.Host)                   {}
func (stateless) Repair()                           {}
func (stateless) Idle(uint32) bool                  { return true }
func (stateless) Figures(park.Host) observe.Figures { return observe.Figures{} }

func (stateless) Policy() park.RepairPolicy {
	return park.RepairPolicy{}
}
