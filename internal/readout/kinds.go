package readout

import (
	"context"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/syncrep"
)

var errKind = errs.Broken("its description is damaged")

// open opens a primitive with the limits that its first opener gave.
func open(set *sema.Set, name string, k kind.Kind) (observe.Source, error) {
	switch l := k.Limits; k.Family {
	case kind.Weighted:
		if int64(l[0]) < 0 {
			return nil, errKind
		}
		return sema.OpenWeighted(set, name, int64(l[0]))
	case kind.Pipeline:
		cfg := pipeline.Config{MaxClients: int(l[0]), MaxInFlight: int(l[1]), MaxRequest: int(l[2]), MaxReply: int(l[3]), Buffer: int(l[4])}
		if pipeline.Size(1, cfg) == 0 {
			return nil, errKind
		}
		return pipeline.Open(set, name, cfg)
	case kind.Lock:
		return lock.Open(set, name, lock.Config{})
	case kind.Group:
		return group.Open(set, name, group.Config[struct{}]{Run: func([]struct{}) error { return nil }})
	case kind.Registry:
		return cond.Open(set, name)
	case kind.Array:
		return procarray.Open(set, name, procarray.Config{})
	case kind.Queue:
		return syncrep.OpenQueue(set, name)
	case kind.Watermark:
		return syncrep.OpenWatermark(set, name, syncrep.WatermarkConfig{})
	case kind.Primary:
		return syncrep.OpenPrimary(context.Background(), set, name, syncrep.Config{})
	}
	return nil, errKind
}
