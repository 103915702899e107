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
			if seg, err = o.enter(ctx, file); err != errAgain { //nolint:errorlint // never wrapped
				return seg, fail(op, o.path, err)
			}
		case o.cfg != nil && errors.Is(err, fs.ErrNotExist):
			if file, err = createNamed(o.path, *o.cfg); err == nil {
				seg, err = o.attach(file, true)
			} else if errors.Is(err, fs.ErrExist) {
				continue
			}
			return seg, fail("create", o.path, err)
		case o.onlyNew && exists(o.path):
			return nil, fail(op, o.path, fs.ErrExist)
		default:
			return nil, fail(op, o.path, err)
		}
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// A step is what a file needs before a process can attach to it.
type step int

const (
	nothing step = iota
	upgrading
	remaking
)

// enter takes a file that exists through the gate. It owns file.
func (o opener) enter(ctx context.Context, file *os.File) (*Segment, error) {
	if err := o.vet(file); err != nil {
		file.Close()
		return nil, err
	}
	var next step
	var err error
	for _, hold := range []lockKind{shared, exclusive} {
		if err := awaitGate(ctx, file, hold); err != nil {
			return nil, err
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
	return o.attach(file, next == remaking)
}

// vet refuses, without waiting at its gate, a file that no step could mend.
func (o opener) vet(file *os.File) (err error) {
	if o.cfg != nil {
		err = checkNotPlanted(file, o.path, o.cfg.Mode)
	}
	if err = cmp.Or(err, checkRemovable(file)); err != nil && o.onlyNew {
		return fs.ErrExist
	}
	return err
}

// examine needs the gate.
func (o opener) examine(file *os.File) (step, error) {
	if o.path != "" {
		if named, err := hasName(file, o.path); err != nil || !named {
			return nothing, cmp.Or(err, errAgain)
		}
	}
	p, err := readPreamble(file)
	switch abandoned := errors.Is(err, errUnfinished); {
	case o.cfg != nil && (abandoned || o.cfg.Fresh && bytesAreUnlocked(file, oldLivenessBytes, 2*MaxProcesses)):
		return remaking, nil
	case o.onlyNew:
		return nothing, fs.ErrExist
	case err == nil && p.Version == oldVersion:
		return upgrading, nil
	}
	return nothing, err
}

// awaitGate trades whatever hold file has on the gate for another. If it fails, it
// closes file.
func awaitGate(ctx context.Context, file *os.File, hold lockKind) error {
	err := unlockBytes(file, gateByte, 1) // two that kept their shares would wait for each other
	locked := false
	if err == nil {
		locked, err = tryLockBytes(file, hold, gateByte, 1)
	}
	if err == nil && !locked {
		// The system call cannot be cancelled, only abandoned.
		result := make(chan error)
		go func() {
			select {
			case result <- lockByte(file, hold, gateByte):
			case <-ctx.Done():
				closeLocked(file)
			}
		}()
		select {
		case err = <-result:
		case <-ctx.Done():
			return fmt.Errorf("another process is setting it up: %w", ctx.Err())
		}
	}
	if err != nil {
		file.Close()
		return fmt.Errorf("lock it: %w", err)
	}
	return nil
}

// attach enters this process in a file, opens the gate and runs setUp; for one that
// was just created, setUp comes before the gate. It owns file.
func (o opener) attach(file *os.File, created bool) (_ *Segment, err error) {
	s, err := newSegment(file, o.path, created)
	if err != nil {
		closeLocked(file)
		return nil, err
	}
	steps := []func(*Segment) error{(*Segment).openGate, o.setUp}
	if created {
		steps = []func(*Segment) error{o.setUp, (*Segment).finish, (*Segment).openGate}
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

func (s *Segment) finish() error {
	s.head.Unfinished = 0
	return nil
}

func (s *Segment) openGate() error { return unlockBytes(s.file, gateByte, 1) }
