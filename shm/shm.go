// Package shm provides segments: memory that several processes share, divided
// into named regions, with a record of who is attached and alive.
//
// Unrelated processes find a segment by name or path; children can inherit
// one by descriptor. A segment appears whole or not at all, with all its space
// reserved, so a full file system is an error at the start and never a fault
// later.
//
// A segment holds live state, not stored data: it is not synced to disk. An attachment that
// finds nobody attached begins a new run. The embedder's regions, semaphores' tokens, a proc
// array's next ID and any repair that is owed stay. Positions, standby configs, closures and
// requests start anew, since the log that they spoke of may have changed. Config.Fresh
// discards everything. A segment of an earlier release is upgraded in place.
//
// Processes that share a segment trust each other. Damaged contents give
// [ErrBroken] where they are noticed, but nothing stops a peer from writing lies
// or truncating the file.
//
// Segments need Linux with /proc mounted. Elsewhere every way of getting one
// returns [errors.ErrUnsupported].
package shm

import (
	"os"

	"github.com/wakeup/wakeup/internal/segment"
)

var (
	// ErrClosed is returned for a segment that was closed, and by everything
	// that was opened in it.
	ErrClosed = segment.ErrClosed
	// ErrBroken means that shared state is damaged, or that a process died
	// where its work cannot be repaired. Survivors can call [Segment.Remove]
	// and create the segment anew under the same name.
	ErrBroken = segment.ErrBroken
	// ErrMismatch means that a region exists with another size or shape.
	ErrMismatch = segment.ErrMismatch
	// ErrNotSegment means that a file is empty, truncated, unfinished or foreign.
	ErrNotSegment = segment.ErrNotSegment
	// ErrVersion means that a segment has a later layout version; or that a live process is
	// using an earlier one, or another version of the set or primitive that the error names.
	ErrVersion = segment.ErrVersion
	// ErrFull means that a segment has no room for another region or process.
	ErrFull = segment.ErrFull
	// ErrNameLost means that a segment's file was deleted, moved or replaced. A start by that
	// name gets it while the segment is still in use, unless [Remove] took the name.
	ErrNameLost = segment.ErrNameLost
)

// A Segment is one attachment to shared memory. It is safe for concurrent use,
// and stays attached until Close.
type Segment opaqueSegment

type opaqueSegment = segment.Segment

func (s *Segment) inside() *segment.Segment { return (*segment.Segment)(s) }

// Created reports whether this attachment began with an empty segment: one that it
// made, or that Config.Fresh discarded the contents of. Others may attach at once,
// unless it comes from [Start].
func (s *Segment) Created() bool { return s.inside().Created() }

// First reports whether this attachment found nobody attached, and so began a run of the
// service. Positions, standby configs and closures then start anew, and it is for this
// process to recover them from its log. An attachment that is Created is First too.
func (s *Segment) First() bool { return s.inside().First() }

// File returns a new descriptor of the segment, for exec.Cmd.ExtraFiles or a
// Unix socket. The caller closes it. Holding it does not keep this attachment
// looking alive.
func (s *Segment) File() (*os.File, error) { return s.inside().File() }

// CheckName returns [ErrNameLost] if a process that starts now would not find this
// segment. It asks the file system, in about two microseconds. An inherited attachment
// notices only deletion. An anonymous segment has no name to lose.
func (s *Segment) CheckName() error { return s.inside().CheckName() }

// Remove deletes the name that s was opened by, unless the name is gone or has
// passed to another segment. Every survivor of a broken segment may therefore
// call Remove and then [OpenOrCreate], and all meet in one new segment.
// Removers take turns, so one that is stopped inside Remove holds up the others.
// An inherited attachment deletes nothing, but frees a name that its file has lost.
func (s *Segment) Remove() error { return s.inside().Remove() }

// OnClose arranges for f to run when Close is called, while the memory is
// still shared, unless stop is called first. The latest added runs first. Added
// after every set and semaphore was opened, f can still use them; added before
// them all, it runs once their calls and repairs have ended. If Close has already
// begun, f runs before OnClose returns, and the memory may no longer be shared.
func (s *Segment) OnClose(f func()) (stop func()) { return s.inside().OnClose(f) }

// Close ends all this process's waits in the segment with [ErrClosed], then
// waits for calls and repairs under way, and detaches. It does not remove the name.
// Closing again does nothing. Close must not be called from a function that
// the segment or one of its primitives is running.
//
// A call that races with Close cannot fault. The bytes of a region, though,
// are no longer shared after Close, and must not be used.
func (s *Segment) Close() error { return s.inside().Close() }
