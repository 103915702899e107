package pipeline_test

import (
	"fmt"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
)

// BenchmarkRequest is the library's own work on one request, with nobody asleep.
func BenchmarkRequest(b *testing.B) {
	cfg := pipeline.Config{MaxClients: 1, MaxInFlight: 512, MaxRequest: 8, MaxReply: 8}
	_, set := settest.Segment(b)
	p := open(b, set, cfg)
	client, l, request := connect(b, p, 0), lead(b, p), make([]byte, cfg.MaxRequest)
	for n := 1; b.Loop(); n++ {
		if err := client.TrySubmit(0, request); err != nil {
			b.Fatal(err)
		}
		if n%cfg.MaxInFlight == 0 {
			batch, err := l.Take(b.Context())
			settest.Check(b, err)
			settest.Check(b, batch.Release(echo(batch)))
			_, err = client.Reap(b.Context())
			settest.Check(b, err)
		}
	}
}

// BenchmarkLoneCall is the same among any number of idle lanes.
func BenchmarkLoneCall(b *testing.B) {
	for _, lanes := range []int{16, 4096} {
		b.Run(fmt.Sprint("MaxClients=", lanes), func(b *testing.B) {
			cfg := small
			cfg.MaxClients = lanes
			p := pipeline.New(cfg)
			serve(b, p, echo)
			client, request, buf := connect(b, p, 0), make([]byte, 64), make([]byte, 0, 64)
			for b.Loop() {
				if _, err := client.Call(b.Context(), request, buf); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkReleaseFromTheMiddle takes the same for each batch, however many are open.
func BenchmarkReleaseFromTheMiddle(b *testing.B) {
	for _, n := range []int{41_000, 410_000} {
		b.Run(fmt.Sprint("open=", n), func(b *testing.B) {
			p := pipeline.New(pipeline.Config{MaxClients: 1, MaxInFlight: n, MaxRequest: 1, MaxReply: 1})
			client, l, batches := connect(b, p, 0), lead(b, p), make([]pipeline.Batch, n)
			for b.Loop() {
				b.StopTimer()
				for i := range batches {
					submit(b, client, 0, "")
					batches[i] = l.take("")
				}
				b.StartTimer()
				for i := range batches {
					if err := batches[(i+n/2)%n].Release(nil); err != nil {
						b.Fatal(err)
					}
				}
				b.StopTimer()
				reap(b, client, n)
				b.StartTimer()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/release")
		})
	}
}
