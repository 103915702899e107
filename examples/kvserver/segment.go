//go:build linux

package main

import (
	"errors"
	"os"

	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// layout gives the numbers that every process must agree on.
func layout(opts options) (slots int, cfg pipeline.Config) {
	// One slot for each child. A dead one's passes to its successor.
	return opts.workers + 1, pipeline.Config{
		MaxClients: opts.workers,
		MaxRequest: maxRequest,
		MaxReply:   maxValue,
		Errors:     writerErrors,
	}
}

// createSegment returns a segment with no name, so nothing is left of it once
// the server is gone.
func createSegment(opts options) (*os.File, error) {
	slots, cfg := layout(opts)
	segment, err := shm.CreateAnonymous(sema.SetSize(slots) + pipeline.Size(slots, cfg))
	if err != nil {
		return nil, err
	}
	defer segment.Close()
	return segment.File()
}

// An attachment is a child's view of the segment. Closing that closes the rest.
type attachment struct {
	*shm.Segment
	set      *sema.Set
	requests *pipeline.Pipeline
}

func attach(opts options) (a attachment, err error) {
	file := os.NewFile(segmentFD, "segment")
	defer file.Close()
	if a.Segment, err = shm.Inherit(file); err != nil {
		return attachment{}, err
	}
	slots, cfg := layout(opts)
	if a.set, err = sema.OpenSet(a.Segment, "slots", sema.SetConfig{Slots: slots}); err == nil {
		a.requests, err = pipeline.Open(a.set, "requests", cfg)
	}
	if err != nil {
		return attachment{}, errors.Join(err, a.Close())
	}
	return a, nil
}
