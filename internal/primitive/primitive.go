// Package primitive is the shell that makes a protocol a public type: opening,
// sizing, With and metrics. It is also the one place where the sets and slots
// that users pass in meet package park's, so no protocol sees either.
package primitive

import (
	"errors"

	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/sema"
)

// A View is a protocol, and the slot on which its calls are made, if any.
type View[P park.Protocol] struct {
	Core P
	park.Handle
}

// Private returns the set for a primitive that is made without one.
func Private() *sema.Set { return (*sema.Set)(park.NewGrowing()) }

// Open gives core the state called name on set. All who open a name must give
// the same kind. The reporter is for the public type to embed.
func Open[P park.Protocol](set *sema.Set, name string, k kind.Kind, core P) (View[P], observe.Reporter, error) {
	if set == nil {
		return View[P]{}, observe.Reporter{}, errors.New("nil set")
	}
	handle, reporter, err := (*park.Set)(set).Open(name, k, core)
	return View[P]{core, handle}, reporter, err
}

// Size returns the segment space that Open needs for a protocol like the unopened core.
func Size(slots int, core park.Protocol) int { return park.Size(slots, core.Place) }

// With returns a view whose calls are made on slot or, if that is nil, on borrowed ones.
func (v View[P]) With(slot *sema.Slot) View[P] {
	return View[P]{v.Core, park.On(v.Handle, (*park.Slot)(slot))}
}

// Slot returns the slot of a call, for a user's function or another primitive.
func Slot(call park.Call) *sema.Slot { return (*sema.Slot)(park.SlotOf(call)) }
