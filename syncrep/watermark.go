package syncrep

import (
	"cmp"
	"context"
	"fmt"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/sema"
)

var (
	// ErrBelowMark means that a position was begun after the mark had passed it.
	ErrBelowMark = errs.New("syncrep: Begin below the mark")
	// ErrNotBegun means that a position was done more often than this process began it.
	ErrNotBegun = errs.New("syncrep: Done without Begin")
)

// WatermarkConfig describes a Watermark in a segment. Every opener must give the
// same, or gets [shm.ErrMismatch].
type WatermarkConfig struct {
	// DoneIfAbandoned makes the open positions of a process count as done when it
	// dies or closes its set. That suits readers, who leave nothing half done.
	//
	// Otherwise such a process breaks the watermark for the run. The mark stays below
	// those positions, and Begin, Done and every wait that it has not reached fail
	// with [ErrBroken].
	DoneIfAbandoned bool
}

// A Watermark tracks work that finishes out of order, as Badger's y.WaterMark does.
// It is safe for concurrent use.
//
// A position is open while it has had more calls of Begin than of Done. The mark
// starts at zero, and rises to the highest position that has had a Done, but stops
// just below the lowest that is open. It never falls. It passes over positions that
// nobody has begun, and unlike Badger's may rest on one. So begin each position
// before a higher one is done, as happens if it is begun under the lock that assigns
// it. To start from a recovered position, call Begin and Done on that.
//
// Any number of positions may be open, for any time. Memory follows their number,
// and not the distance between them.
type Watermark struct {
	reporter
	view primitive.View[*watermark]
}

// NewWatermark returns a Watermark for one process.
func NewWatermark() *Watermark {
	w, _ := OpenWatermark(primitive.Private(), "", WatermarkConfig{}) // cannot fail in ordinary memory
	return w
}

// OpenWatermark returns the Watermark called name on set, creating it if need be.
// On a set in ordinary memory, every call makes a new Watermark.
func OpenWatermark(set *sema.Set, name string, cfg WatermarkConfig) (*Watermark, error) {
	k := kind.Kind{Family: kind.Watermark}
	if cfg.DoneIfAbandoned {
		k.Limits[0] = 1
	}
	view, reporter, err := primitive.Open(set, name, k, newWatermark(cfg))
	if err != nil {
		return nil, fmt.Errorf("syncrep: open watermark %q: %w", name, err)
	}
	return &Watermark{reporter, view}, nil
}

// WatermarkSize returns the segment space that OpenWatermark needs on a set with
// that many slots.
func WatermarkSize(slots int) int { return primitive.Size(slots, newWatermark(WatermarkConfig{})) }

// With returns a view of w that sleeps on slot, as [Queue.With] describes.
func (w *Watermark) With(slot *sema.Slot) *Watermark {
	return &Watermark{w.reporter, w.view.With(slot)}
}

// Begin opens pos, once more if it is open already. It may be the mark itself, as a
// reader's often is: the mark then stays there. A lower one gives [ErrBelowMark].
// After an error, pos is as it was.
//
// Begin takes constant time if pos is this process's highest, and otherwise moves
// the higher ones along in an array. It may need the watermark's lock if pos is not
// above all that are done, and ctx covers only the short wait for that.
//
// In a segment, a process's first Begin needs the lock too, and takes a slot that it
// keeps until the set is closed. It can fail with [sema.ErrNoSlots].
func (w *Watermark) Begin(ctx context.Context, pos Position) error {
	core := w.view.Core
	if err := cmp.Or(w.view.Refusal(), core.checkOpen()); err != nil || core.beginWithoutLock(pos) {
		return err
	}
	if err := core.enrol(ctx, w.view.With(nil).Handle); err != nil {
		return err
	}
	return core.locked(ctx, w.view.Handle, func() (park.Wakes, error) { return park.Wakes{}, core.begin(pos) })
}

// Done ends one Begin of pos, and wakes the waiters that the mark then reaches. Any
// goroutine of the process that began pos may call it; otherwise it fails with
// [ErrNotBegun]. It needs no slot and never sleeps: if another caller has the
// watermark's lock, that caller moves the mark as it leaves.
func (w *Watermark) Done(pos Position) error { return w.view.Core.done(pos) }

// Wait sleeps until the mark has reached pos, or ctx ends. If it has already, Wait
// returns nil, even in a closed watermark or under a dead context.
func (w *Watermark) Wait(ctx context.Context, pos Position) error {
	return w.view.Core.wait(ctx, w.view.Handle, 0, pos)
}

// Enqueue is the first half of Wait, as [Queue.Enqueue] is.
func (w *Watermark) Enqueue(ctx context.Context, pos Position) (Ticket, error) {
	return w.view.Core.enqueue(ctx, w.view.Handle, 0, pos)
}

// Position returns the mark. Once its segment is closed it returns zero.
func (w *Watermark) Position() Position { return w.view.Core.position(0) }

// CloseWithError is [Queue.CloseWithError]. Begin and Done get the same error.
func (w *Watermark) CloseWithError(cause error) { w.view.Core.close(cause) }

// ListErrors is [Queue.ListErrors].
func (w *Watermark) ListErrors(list ...error) error { return w.view.Core.listErrors(list) }
