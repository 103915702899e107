package survey

import (
	"context"
	"fmt"
	"strings"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/syncrep"
)

// The families of kinds.
const (
	Set       = "set"
	Semaphore = "semaphore"
	Weighted  = "weighted"
	Lock      = "lock"
	Group     = "group"
	Pipeline  = "pipeline"
	Registry  = "registry"
	Array     = "procarray"
	Queue     = "queue"
	Watermark = "watermark"
	Primary   = "primary"
	View      = "view"
	Bytes     = "bytes"
)

// Family returns the one word for a kind, without its limits or its type.
func Family(kind string) string {
	switch word, _, _ := strings.Cut(kind, " "); word {
	case "proc":
		return Array
	case "position":
		return Queue
	case Set, Semaphore, Weighted, Lock, Group, Pipeline, Registry, Watermark, Primary, View:
		return word
	}
	return Bytes
}

var errKind = errs.Broken("its description is damaged")

// open takes a primitive's limits from the words that its package has given to its kind.
func open(set *sema.Set, name, kind string) (observe.Source, error) {
	switch Family(kind) {
	case Weighted:
		var n int64
		if _, err := fmt.Sscanf(kind, "weighted semaphore of %d permits", &n); err != nil || n < 0 {
			return nil, errKind
		}
		return sema.OpenWeighted(set, name, n)
	case Pipeline:
		var cfg pipeline.Config
		if _, err := fmt.Sscanf(kind, "pipeline with MaxClients %d, MaxInFlight %d, MaxRequest %d, MaxReply %d and Buffer %d",
			&cfg.MaxClients, &cfg.MaxInFlight, &cfg.MaxRequest, &cfg.MaxReply, &cfg.Buffer); err != nil || pipeline.Size(1, cfg) == 0 {
			return nil, errKind
		}
		return pipeline.Open(set, name, cfg)
	case Lock:
		return lock.Open(set, name, lock.Config{})
	case Group:
		return group.Open(set, name, group.Config[struct{}]{Run: func([]struct{}) error { return nil }})
	case Registry:
		return cond.Open(set, name)
	case Array:
		return procarray.Open(set, name, procarray.Config{})
	case Queue:
		return syncrep.OpenQueue(set, name)
	case Watermark:
		return syncrep.OpenWatermark(set, name, syncrep.WatermarkConfig{})
	case Primary:
		return syncrep.OpenPrimary(context.Background(), set, name, syncrep.Config{})
	}
	return nil, errKind
}
