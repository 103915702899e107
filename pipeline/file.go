package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// fileSlots is the same for every Config, so that limits which differ are reported as that.
const fileSlots = maxClients + 1024

// OpenFile returns the Pipeline that processes share through the file at path, creating that if need be. A name
// with no slash is a file in /dev/shm. It is a segment that only this user can open, and stays after the last Close.
//
// Beside another process, limits that differ get [shm.ErrMismatch]. With nobody attached the pipeline starts
// afresh, so they can change between runs; but a segment that holds anything else is kept as [shm.Start] keeps it.
// There are slots for at least 1,024 leaders, standbys and Drains at once.
//
// As a source of metrics, the Pipeline also reports what its set would.
func OpenFile(path string, cfg Config) (p *Pipeline, err error) {
	if _, err := newCore(cfg); err != nil {
		return nil, fmt.Errorf("pipeline: open %s: %w", path, err)
	}
	var set *sema.Set
	seg, err := shm.Start(context.Background(), path, shm.Config{Fresh: holdsOnlyPipelines(path)}, func(seg *shm.Segment) (err error) {
		if set, err = sema.OpenSet(seg, "slots", sema.SetConfig{Slots: fileSlots}); err == nil {
			p, err = Open(set, "pipeline", cfg)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return &Pipeline{withFiguresOf(set, p), p.view, seg}, nil
}

// holdsOnlyPipelines is false of a segment that cannot be read.
func holdsOnlyPipelines(path string) bool {
	families, err := segment.Families(path)
	return err == nil && !slices.ContainsFunc(families, func(f kind.Family) bool { return f != kind.Set && f != kind.Pipeline })
}

func withFiguresOf(set *sema.Set, p *Pipeline) reporter {
	return observe.ReporterOf(p.view.Core, func() observe.Figures {
		f, ofSet := observe.Read(p), observe.Read(set)
		f.Waits, f.Kernel, f.Peers = ofSet.Waits, ofSet.Kernel, ofSet.Peers
		return f
	}, func(on bool) { observe.SetTiming(set, on) })
}

var errNotFromFile = fmt.Errorf("pipeline: only one from OpenFile has anything to close (%w)", errors.ErrUnsupported)

// Close closes what OpenFile opened, as [shm.Segment.Close] does: this process's calls end with [ErrClosed], and its
// leader hands over after the batch in hand. So a leader's own function must not call it. Closing again does nothing.
// On a Pipeline that came from New or Open, it fails with [errors.ErrUnsupported].
func (p *Pipeline) Close() error {
	if p.file == nil {
		return errNotFromFile
	}
	return p.file.Close()
}
