package segment

// Every way into a segment leads through its gate, a lock on one byte of the file.
// A process holds it shared from before it reads the header until it has its
// liveness lock. One that finds nobody attached takes it alone, and so can trust that
// finding while it makes the contents, or readies them for a new run.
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
	"github.com/wakeup/wakeup/internal/hook"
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
		if err := o.cfg.validate(o.setUp != nil); err != nil {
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
			seg, err = o.create(ctx)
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

// create gives the name to a file that is unfinished and has no space yet. Whoever first
// gets its gate reserves that, so racing creators need room for only one segment.
func (o opener) create(ctx context.Context) (*Segment, error) {
	file, err := createNameless(o.path, o.cfg.Mode)
	if err == nil {
		if err = giveName(file, o.path); err != nil {
			file.Close()
		}
	}
	switch {
	case errors.Is(err, fs.ErrExist), err != nil && exists(o.path):
		return nil, errAgain
	case err != nil:
		return nil, err
	}
	hook.At("segment.start.named")
	return o.enter(ctx, file)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// A need is what must be done to a file before a process can attach to it.
type need int

const (
	nothing need = iota
	restarting
	remaking
)

// enter takes a file that exists through the gate. It owns file.
func (o opener) enter(ctx context.Context, file *os.File) (*Segment, error) {
	if err := o.vet(file); err != nil {
		file.Close()
		return nil, err
	}
	s := &Segment{path: o.path, file: file}
	next, err := o.passGate(ctx, file)
	if err == nil {
		if err = o.prepare(ctx, s, next); err != nil && next == remaking {
			discardIfUnfinished(file, o.path)
		}
	}
	if err != nil {
		s.claim.drop()
		closeLocked(file)
		return nil, err
	}
	s.first, s.created = next != nothing, next == remaking
	if s.first && o.setUp != nil && o.cfg.Size == 0 {
		o.setUp = growing(o.setUp)
	}
	switch next {
	case remaking:
		return s.attach(o.setUp, (*Segment).finish, (*Segment).openGate)
	case restarting:
		return s.attach(o.setUp, (*Segment).openGate)
	}
	return s.attach((*Segment).openGate, o.setUp)
}

// passGate leaves file with the gate, to itself unless nothing is needed.
func (o opener) passGate(ctx context.Context, file *os.File) (next need, err error) {
	for _, hold := range []lockKind{shared, exclusive} {
		if err := awaitGate(ctx, file, hold); err != nil {
			return nothing, err
		}
		if next, err = o.examine(file); err != nil || next == nothing {
			break
		}
		hook.At("segment.start.examined")
	}
	return next, err
}

// prepare claims the name, and does what the file needs.
func (o opener) prepare(ctx context.Context, s *Segment, next need) error {
	if o.path != "" {
		err := s.claim.open(s.file, o.path)
		if err == nil && next != nothing {
			err = s.claim.checkRivals(ctx)
		}
		// Either whoever finds the name gone finds the claim, or this finds the name gone.
		s.claim.take()
		hook.At("segment.start.claimed")
		if err = cmp.Or(o.checkName(s.file), err); err != nil {
			return err
		}
	}
	hook.At("segment.start.ready")
	switch next {
	case restarting:
		return restart(s.file, cmp.Or(o.cfg, new(Config)).Size)
	case remaking:
		return remake(s.file, *o.cfg)
	}
	return nil
}

// discardIfUnfinished needs the gate to itself. If it fails, the next creator takes the file.
func discardIfUnfinished(file *os.File, path string) {
	if _, err := readPreamble(file); errors.Is(err, errUnfinished) {
		_ = unlinkIfSame(file, path)
	}
}

func (o opener) checkName(file *os.File) error {
	if o.path == "" {
		return nil
	}
	if named, err := hasName(file, o.path); err != nil || !named {
		return cmp.Or(err, errAgain)
	}
	return nil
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
	if err := o.checkName(file); err != nil {
		return nothing, err
	}
	p, err := readPreamble(file)
	unfinished, fresh := errors.Is(err, errUnfinished), o.cfg != nil && o.cfg.Fresh
	vacant := bytesAreUnlocked(file, oldLivenessBytes, 2*MaxProcesses)
	switch {
	case vacant && o.cfg != nil && (unfinished || fresh):
		return remaking, nil
	case o.onlyNew:
		return nothing, fs.ErrExist
	case !vacant && (unfinished || err == nil && p.PlanAt != 0):
		return nothing, errs.Broken("a segment that is in use says that it is unfinished")
	case err != nil || !vacant && p.Version == layoutVersion:
		return nothing, err
	case fresh:
		return remaking, nil // this and a restart name an old process, unless that has just gone
	}
	return restarting, nil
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

// attach enters this process in s's file, and takes those of steps that are not nil. It
// owns the file, and needs the gate.
func (s *Segment) attach(steps ...func(*Segment) error) (*Segment, error) {
	if err := s.start(); err != nil {
		if s.created && s.path != "" {
			discardIfUnfinished(s.file, s.path)
		}
		s.claim.drop()
		closeLocked(s.file)
		return nil, err
	}
	done := false
	defer func() {
		if !done {
			if s.created {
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
		hook.At("segment.start.stepped")
		if s.closed.Load() {
			return nil, ErrClosed
		}
	}
	done = true
	return s, nil
}

func (s *Segment) finish() error {
	s.head.Unfinished = 0
	return nil
}

func (s *Segment) openGate() error { return unlockBytes(s.file, gateByte, 1) }
