package shm

// Every way into a segment leads through its gate, a lock on one byte of the file.
// A process holds it shared from before it reads the header until it has its
// liveness lock. One that is to create, discard or upgrade the contents holds it
// alone, and so can trust a finding that nobody is attached.
//
// Contents that are being made say so in the header, from the first write to the
// last. Whoever passes the gate and still finds that knows that their maker is gone,
// and takes the segment for one that does not exist.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/pause"
)

// An opener is one call's way in.
type opener struct {
	path    string  // empty if the file did not come by name
	cfg     *Config // nil if it may not create
	onlyNew bool
	setUp   func(*Segment) error // may be nil
}

// errAgain means that the name has changed hands.
var errAgain = errors.New("try again")

func (o opener) openName(ctx context.Context, name string) (seg *Segment, err error) {
	op := "open"
	if o.onlyNew {
		op = "create"
	}
	if o.path, err = resolve(name); err != nil {
		return nil, fail(op, name, err)
	}
	if o.cfg != nil {
		if err := o.cfg.validate(); err != nil {
			return nil, fail("create", o.path, err)
		}
	}
	for {
		if err := ctx.Err(); err != nil {
			return nil, fail(op, o.path, err)
		}
		file, err := openNamed(o.path)
		switch {
		case err == nil:
			seg, err = o.enter(ctx, file)
			err = fail(op, o.path, err)
		case o.cfg != nil && errors.Is(err, fs.ErrNotExist):
			seg, err = o.create()
			err = fail("create", o.path, err)
		case o.onlyNew && exists(o.path):
			return nil, fail(op, o.path, fs.ErrExist)
		default:
			return nil, fail(op, o.path, err)
		}
		if !errors.Is(err, errAgain) {
			return seg, err
		}
	}
}

// create makes the file. With no set-up to keep others from, it is whole before it has
// a name, so that a creator who is stopped holds nobody up.
func (o opener) create() (*Segment, error) {
	file, err := createNameless(o.path, *o.cfg)
	switch {
	case err != nil && exists(o.path): // the winner of a race may have taken the space too
		return nil, errAgain
	case err != nil:
		return nil, err
	case o.setUp == nil:
		return o.attach(file, true, (*Segment).finish, (*Segment).openGate, (*Segment).takeName)
	}
	return o.attach(file, true, (*Segment).takeName, o.setUp, (*Segment).finish, (*Segment).openGate)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// A need is what must be done to a file before a process can attach to it.
type need int

const (
	nothing need = iota
	upgrading
	remaking
)

// enter takes a file that exists through the gate. It owns file.
func (o opener) enter(ctx context.Context, file *os.File) (*Segment, error) {
	if err := o.vet(file); err != nil {
		file.Close()
		return nil, err
	}
	var next need
	var err error
	for _, hold := range []lockKind{shared, exclusive} {
		if err = awaitGate(ctx, file, hold); err != nil {
			break
		}
		if next, err = o.examine(file); err != nil || next == nothing {
			break
		}
		pause.At("segment.start.examined")
	}
	switch {
	case err != nil:
	case next == upgrading:
		err = upgradeFile(file, cmp.Or(o.cfg, new(Config)).Size)
	case next == remaking:
		err = remake(file, *o.cfg)
	}
	if err != nil {
		closeLocked(file)
		return nil, err
	}
	if next == remaking {
		return o.attach(file, true, o.setUp, (*Segment).finish, (*Segment).openGate)
	}
	return o.attach(file, false, (*Segment).openGate, o.setUp)
}

// vet refuses, without waiting at its gate, a file that cannot become a segment.
func (o opener) vet(file *os.File) (err error) {
	if o.cfg != nil {
		err = checkNotPlanted(file, o.path, o.cfg.Mode)
	}
	if err = cmp.Or(err, checkRemovable(file)); err == nil {
		// No segment is locked just past its gate, as another program's empty lock file may be.
		if taken, _ := findLock(file, exclusive, gateByte+1, 1); taken >= 0 {
			err = fmt.Errorf("%w: another program has it locked", ErrNotSegment)
		}
	}
	if err != nil && o.onlyNew {
		return fs.ErrExist
	}
	return err
}

// examine needs the gate.
func (o opener) examine(file *os.File) (need, error) {
	if o.path != "" {
		if named, err := hasName(file, o.path); err != nil || !named {
			return nothing, cmp.Or(err, errAgain)
		}
	}
	p, err := readPreamble(file)
	unfinished, fresh := errors.Is(err, errUnfinished), o.cfg != nil && o.cfg.Fresh
	vacant := (unfinished || fresh) && bytesAreUnlocked(file, oldLivenessBytes, 2*MaxProcesses)
	switch {
	case vacant && o.cfg != nil:
		return remaking, nil
	case o.onlyNew:
		return nothing, fs.ErrExist
	case unfinished && !vacant:
		return nothing, errs.Broken("a segment that is in use says that it is unfinished")
	case err != nil || p.Version != oldVersion:
		return nothing, err
	case fresh:
		return remaking, nil // which names the old process, unless that has just gone
	}
	return upgrading, nil
}

// gateRetry is the longest pause between two tries at the gate.
const gateRetry = 20 * time.Millisecond

// awaitGate trades whatever hold file has on the gate for another.
func awaitGate(ctx context.Context, file *os.File, hold lockKind) error {
	if err := unlockBytes(file, gateByte, 1); err != nil { // two that kept their shares would wait for each other
		return err
	}
	if ctx.Done() == nil {
		return lockByte(file, hold, gateByte)
	}
	// The kernel's wait cannot be cancelled, and each one abandoned would keep a thread.
	for delay := time.Millisecond; ; delay = min(2*delay, gateRetry) {
		if locked, err := tryLockBytes(file, hold, gateByte, 1); locked || err != nil {
			return err
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return fmt.Errorf("another process is setting it up: %w", ctx.Err())
		}
	}
}

// attach enters this process in a file, and takes those of steps that are not nil. It
// owns file.
func (o opener) attach(file *os.File, created bool, steps ...func(*Segment) error) (*Segment, error) {
	s, err := newSegment(file, o.path, created)
	if err != nil {
		closeLocked(file)
		return nil, err
	}
	done := false
	defer func() {
		if !done {
			if created {
				_ = s.Remove() // if the name stays, it is that of an unfinished segment
			}
			s.Close()
		}
	}()
	for _, step := range steps {
		if step == nil {
			continue
		}
		if err := step(s); err != nil {
			return nil, err
		}
		pause.At("segment.start.stepped")
		if s.closed.Load() {
			return nil, ErrClosed
		}
	}
	done = true
	return s, nil
}

func (s *Segment) takeName() error {
	err := giveName(s.file, s.path)
	if errors.Is(err, fs.ErrExist) {
		return errAgain
	}
	pause.At("segment.start.named")
	return err
}

func (s *Segment) finish() error {
	s.head.Unfinished = 0
	return nil
}

func (s *Segment) openGate() error { return unlockBytes(s.file, gateByte, 1) }
