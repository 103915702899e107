package metrics_test

import (
	"context"
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/metrics"
)

func Example() {
	commits := group.New(group.Config[string]{Run: func([]string) error { return nil }})

	collector, err := metrics.New(metrics.Config{Sources: map[string]metrics.Source{"commits": commits}})
	if err != nil {
		log.Fatal(err)
	}
	defer collector.Close()
	registry := prometheus.NewRegistry() // serve it with promhttp.HandlerFor
	registry.MustRegister(collector)

	if err := commits.Submit(context.Background(), "a record"); err != nil {
		log.Fatal(err)
	}

	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == "wakeup_group_size" {
			fmt.Println("batches:", family.GetMetric()[0].GetHistogram().GetSampleCount())
		}
	}
	// Output: batches: 1
}
