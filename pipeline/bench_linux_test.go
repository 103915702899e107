package pipeline_test

import (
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
