// Package group is the leader/follower pattern behind group commit. Callers
// submit items. One of them leads: it runs the batch function on every item
// that is waiting, then wakes all their callers at once with its result.
//
// Batches never overlap, and items keep their order of arrival, except that within
// one batch a crowded process's may pass those of other processes. What a caller
// did before Submit happens before the batch function runs on its item, which
// happens before Submit returns that batch's result.
//
// A group has no goroutine of its own, and a lone caller never sleeps. If one
// dedicated writer goroutine suits the design, a channel is simpler.
//
// # Who owns an item
//
// The batch function gets a copy of each item, so the question is who may use
// what an item points to, such as the bytes of a slice. From the start of Submit
// or Call that is the batch function, on any caller's goroutine, until it and
// Config.Exit have returned. So once a leader has taken such an item, its call waits for
// the batch whatever its context does, and the memory is the caller's again however the
// call returns. Config.NeverReused trades that for a call that ends with its context.
//
// An item in a segment has no pointers. If it names shared memory, as by an offset, set
// Config.WaitOut.
package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/sema"
)

var (
	// ErrPanicked means that the batch function panicked or called
	// runtime.Goexit. The group carries on.
	ErrPanicked = errs.New("group: the batch function did not return")
	// ErrOutcomeUnknown means that a leader took the item, but its result did
	// not arrive: the context ended, the set was closed, or the leader died.
	// The error also matches its cause.
	// It is the same error as pipeline's.
	ErrOutcomeUnknown = errs.ErrOutcomeUnknown
	// ErrNeverRan means that the item was in no batch, and never will be, so it is safe to
	// submit again. The error also matches its cause. No batch function's error matches it,
	// even one that came from a call of its own. It is the same error as pipeline's.
	ErrNeverRan = errs.ErrNeverRan
	// ErrLeaderDied means that the process running the item's batch died.
	ErrLeaderDied = errs.New("group: the leader died")
	// ErrClosed means that the group's set was closed.
	ErrClosed = errs.ErrClosed
	// ErrBroken means that a leader died in the batch function and
	// Config.Repair did not make it good, or that the state is damaged.
	ErrBroken = errs.ErrBroken
)

// Config describes a group. Every process gives an equivalent one.
type Config[T any] struct {
	// Run is the batch function. It must not keep items, or submit to its own group.
	// What it leaves in items[i] is what [Group.Call] returns to the caller that gave
	// items[i], so it must not reorder them if anyone uses Call.
	Run func(items []T) error
	// RunEach is a batch function that can fail single items. Give it or Run, not both;
	// all that is said of Run holds for it. errs is as long as items and arrives all
	// nil, and the caller that gave items[i] gets errs[i]. If RunEach returns an error
	// or panics, every caller gets that instead. It must not keep errs.
	RunEach func(items []T, errs []error) error

	// WaitOut makes a call whose item a leader has taken wait for that batch's result,
	// whatever its context does, and even if the leader's process is stopped. If the
	// leader dies, the call waits for the repair. Closing the set ends the wait
	// only if the batch is in another attachment, or on a handle without WaitOut.
	//
	// It is implied if T has a pointer, slice, map, channel, function or interface.
	WaitOut bool
	// NeverReused promises that callers leave alone all that an item points to, once they
	// have submitted it. WaitOut is then not implied: a call ends with its context, and
	// with [ErrOutcomeUnknown] if its batch is still running.
	NeverReused bool

	// MaxItems caps the size of a batch. Zero means no cap. It binds a leader
	// only if every opener gives one.
	MaxItems int

	// Enter, if set, runs in a new leader before it takes any item, so the group
	// grows meanwhile. It is the place for a lock or a commit delay. It gets the
	// leader's context, and its slot to use until it returns. If it fails, that
	// caller alone gets the error, with [ErrNeverRan], and another leads.
	Enter func(ctx context.Context, slot *sema.Slot) error
	// Exit, if set, undoes a successful Enter, after Run and before any wake.
	Exit func()

	// Repair, if set, runs in one surviving process after a leader has died
	// inside Run, before the next batch. If it fails, panics or calls
	// runtime.Goexit, the group is broken for good; but if its process has begun
	// to close the set or the segment, another runs it again. If any opener ever gave
	// one, the group waits for a process that has one. If none did, it is broken.
	//
	// It runs on a goroutine of the library's, as soon as the death is noticed, which
	// may be before Open returns. Close and Segment.Recover wait for it, as does an Open
	// that starts it, so it should be quick. It must not call Recover or Close. If a process
	// gives two for one name, the first is used.
	Repair func() error

	// Errors lists the errors that errors.Is can still find in a batch's or an item's,
	// after it has passed through a segment. This library's and context's need no listing.
	// They are told apart by their messages. One error can match up to four that are listed,
	// and each match costs 4 bytes of its text.
	Errors []error
}

func (cfg Config[T]) validate() error {
	switch {
	case cfg.Run == nil && cfg.RunEach == nil:
		return errors.New("the config has no Run or RunEach")
	case cfg.Run != nil && cfg.RunEach != nil:
		return errors.New("the config has both Run and RunEach")
	case cfg.WaitOut && cfg.NeverReused:
		return errors.New("the config has both WaitOut and NeverReused")
	case cfg.MaxItems < 0:
		return fmt.Errorf("MaxItems is %d, below zero", cfg.MaxItems)
	}
	return nil
}

type reporter = observe.Reporter

// A Group runs submitted items in batches. It is safe for concurrent use.
type Group[T any] struct {
	reporter
	view primitive.View[*core[T]]
}

// New returns a Group for one process. It panics if cfg has no batch function,
// or is otherwise one that Open refuses.
func New[T any](cfg Config[T]) *Group[T] {
	g, err := Open(primitive.Private(), "", cfg)
	if err != nil {
		panic(err)
	}
	return g
}

// Open returns the Group called name on set, creating it if need be. In a
// segment, T must be made of numbers, booleans, arrays and structs alone; an opener
// whose T differs in any field's name, place or kind gets [shm.ErrMismatch]; and
// a batch's or an item's error arrives as a [shm.PeerError], which is wrapped if it
// matched any of Config.Errors. On a set in ordinary memory, every call makes a new Group.
func Open[T any](set *sema.Set, name string, cfg Config[T]) (*Group[T], error) {
	g := new(Group[T])
	known, err := primitive.KnowErrors(cfg.Errors)
	if err = cmp.Or(cfg.validate(), err); err == nil {
		cfg.WaitOut = cfg.WaitOut || !cfg.NeverReused && table.PointsToVariables(reflect.TypeFor[T]())
		k := kind.Kind{Family: kind.Group, Type: table.Shape(reflect.TypeFor[T]())}
		g.view, g.reporter, err = primitive.Open(set, name, k, &core[T]{cfg: cfg, known: known})
	}
	if err != nil {
		return nil, fmt.Errorf("group: open %q: %w", name, err)
	}
	return g, nil
}

// Size returns the segment space that Open needs on a set with that many slots.
func Size[T any](slots int) int { return primitive.Size(slots, new(core[T])) }

// With returns a view of g that sleeps on slot, for the goroutine that owns
// it. Without one, each call borrows a slot from the set, or shares one with its
// process's crowd, and can fail with [sema.ErrNoSlots].
//
// The slot must be of the set that was given to Open. With any other, and so on a
// primitive that was made without a set, calls fail with [sema.ErrForeignSlot].
func (g *Group[T]) With(slot *sema.Slot) *Group[T] {
	return &Group[T]{g.reporter, g.view.With(slot)}
}

// Submit adds item to the next batch, and returns that batch's error or, if it
// has none, the one that Config.RunEach gave the item.
//
// If ctx ends before a leader has taken the item, it is withdrawn, and the error
// matches ctx.Err() and [ErrNeverRan]. If ctx ends later, the batch goes on and Submit
// returns [ErrOutcomeUnknown], unless Config.WaitOut is set or implied. A caller that
// is running the batch function finishes it, and returns its result.
func (g *Group[T]) Submit(ctx context.Context, item T) error { return g.submit(ctx, &item, nil) }

// Call is Submit, but also returns the item as the batch function left it, so a
// field of the item can carry a result. It does so even if the item or its batch
// failed. If the item never ran, or its outcome is unknown, Call returns it as given.
func (g *Group[T]) Call(ctx context.Context, item T) (T, error) {
	err := g.submit(ctx, &item, &item)
	return item, err
}

func (g *Group[T]) submit(ctx context.Context, item, result *T) error {
	if err := ctx.Err(); err != nil {
		return errs.NeverRan(err)
	}
	if crowd := g.view.Core.gatherer; crowd != nil && crowd.isCrowded() && g.view.MayShare() {
		if submitted, err := crowd.submit(ctx, g.view.Handle, item, result); submitted {
			return err
		}
	}
	return g.submitAlone(ctx, item, result)
}

func (g *Group[T]) submitAlone(ctx context.Context, item, result *T) (err error) {
	if crowd := g.view.Core.gatherer; crowd != nil {
		crowd.alone.Add(1)
		defer crowd.alone.Add(-1)
	}
	refusal := g.view.Call(ctx, func(call park.Call) error {
		err = g.view.Core.submit(ctx, call, item, result)
		return nil
	})
	if refusal != nil {
		return errs.NeverRan(refusal)
	}
	return err
}
