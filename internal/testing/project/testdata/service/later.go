//go:build !layout1

package main

import (
	"context"
	"log"

	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
)

type record struct{ Used, Starts byte }

var laterSize = shm.SizeOf[record](1) + lock.Size(slots) + sema.WeightedSize(slots) + syncrep.WatermarkSize(slots) + pipeline.Size(slots, requests)

var requests = pipeline.Config{MaxClients: 1}

// useLater uses what the second release added.
func useLater(seg *shm.Segment, set *sema.Set, starts byte, repair func() error) {
	last := must(shm.Value[record](seg, "record"))
	if _, err := shm.Value[uint16](seg, "record"); err == nil || last.Used == 1 && last.Starts != starts-1 {
		log.Fatalf("the record is %v after %d starts; as another type: %v", *last, starts, err)
	}
	*last = record{1, starts}
	index := must(lock.Open(set, "lock", lock.Config{Repair: repair}))
	check(index.Lock(context.Background()))
	if !holds {
		index.Unlock()
	}
	must(sema.OpenWeighted(set, "weighted", 1)).TryAcquire(1)
	must(syncrep.OpenWatermark(set, "watermark", syncrep.WatermarkConfig{}))
	must(pipeline.Open(set, "pipeline", requests))
}
