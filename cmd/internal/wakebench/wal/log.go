//go:build linux

// Package wal is a log of commit records that processes share. It keeps only
// its newest bytes, in a ring, so its memory is the same however long it grows.
package wal

import (
	"fmt"
	"math/bits"
	"sync/atomic"

	"github.com/wakeup/wakeup/internal/table"
)

// Origin is where a new log starts. Position zero means "unknown" to a standby,
// and pg_receivewal needs the start of a segment.
const Origin = 1 << 20

const minRingSize = 16 << 20

// header counts from Origin, so that zeroed memory is an empty log.
type header struct {
	// reserved is raised before the ring is written, which tells a reader that
	// its copy may be torn.
	reserved atomic.Uint64
	flushed  atomic.Uint64
	_        [48]byte
}

// A Log has one writer at a time, and any number of readers, which never hold
// the writer up.
type Log struct {
	head *header
	ring []byte // its length is a power of two
}

// Size returns the memory for a log in which at most inFlight records at once
// await a standby. Those are always in the newest quarter of the ring.
func Size(inFlight int) int {
	return table.SizeOf[header]() + max(minRingSize, 1<<bits.Len(uint(4*inFlight*RecordSize)))
}

// Open returns the log in mem, which has a length from [Size] and was zeroed
// before its first use.
func Open(mem []byte) *Log {
	return &Log{head: table.Overlay[header](mem), ring: mem[table.SizeOf[header]():]}
}

// Flushed returns the end of what readers may read.
func (l *Log) Flushed() uint64 { return Origin + l.head.flushed.Load() }

// Append writes records after the flushed ones, and returns where they start.
// Flush must follow before the next Append.
func (l *Log) Append(records []Record) (start uint64) {
	length := uint64(len(records) * RecordSize)
	start = Origin + l.head.reserved.Add(length) - length
	for i, record := range records {
		pos := start + uint64(i*RecordSize)
		record.Encode((*[RecordSize]byte)(l.from(pos)), pos)
	}
	return start
}

// Flush writes the appended records to disk, unless that is nil, and then lets
// readers have them.
func (l *Log) Flush(disk *Disk) error {
	end := l.head.reserved.Load()
	if disk != nil {
		for pos := l.Flushed(); pos < Origin+end; {
			part := l.from(pos)
			part = part[:min(uint64(len(part)), Origin+end-pos)]
			if err := disk.Write(part, pos); err != nil {
				return err
			}
			pos += uint64(len(part))
		}
		if err := disk.Sync(); err != nil {
			return err
		}
	}
	l.head.flushed.Store(end)
	return nil
}

// SkipTo moves the end of a log that has no records forward to pos, a multiple
// of RecordSize. What it passes reads as zeroes.
func (l *Log) SkipTo(pos uint64) {
	l.head.reserved.Store(pos - Origin)
	l.head.flushed.Store(pos - Origin)
}

// Read fills p with the flushed bytes that start at pos, or fails if the ring
// no longer has them.
func (l *Log) Read(p []byte, pos uint64) error {
	copy(p[copy(p, l.from(pos)):], l.ring)
	// Unlike a load, an add cannot be ordered before the copy.
	if end := Origin + l.head.reserved.Add(0); pos < Origin || end-pos > uint64(len(l.ring)) {
		return fmt.Errorf("only the newest %d MiB of the log are kept", len(l.ring)>>20)
	}
	return nil
}

// Resume returns where a standby that has the log up to pos should go on from.
// That is pos, unless the ring is about to lose it. Then it is a later position,
// before which no commit is still waiting, as if from a new base backup.
func (l *Log) Resume(pos uint64) uint64 {
	end := l.Flushed()
	return max(pos/RecordSize*RecordSize, end-min(end-Origin, uint64(len(l.ring)/2)))
}

// from returns the ring from pos up to where it wraps.
func (l *Log) from(pos uint64) []byte { return l.ring[pos&uint64(len(l.ring)-1):] }
