//go:build linux

package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wakeup/wakeup/pipeline"
)

func TestStatusSaysWhetherARequestCanHaveRun(t *testing.T) {
	// What the writer does with the batch, if it takes one.
	for want, write := range map[int]func(context.Context, pipeline.Batch){
		http.StatusServiceUnavailable:  nil,
		http.StatusGatewayTimeout:      func(ctx context.Context, _ pipeline.Batch) { <-ctx.Done() },
		http.StatusBadGateway:          func(context.Context, pipeline.Batch) {},
		http.StatusInternalServerError: func(_ context.Context, b pipeline.Batch) { _ = b.Release(syscall.ENOSPC) },
	} {
		synctest.Test(t, func(t *testing.T) {
			requests := pipeline.New(pipeline.Config{})
			client, err := requests.Connect(pipeline.ClientConfig{Timeout: time.Second})
			must(t, err)
			defer client.Close()
			if ctx := t.Context(); write != nil {
				go func() {
					_ = requests.Lead(ctx, func(leader *pipeline.Leader) error {
						batch, err := leader.Take(ctx)
						if err == nil {
							write(ctx, batch)
						}
						return err
					})
				}()
			}
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPut, "/kv/a", nil)
			if routes(client.Call).ServeHTTP(w, r); w.Code != want {
				t.Errorf("got %d %q, want %d", w.Code, w.Body, want)
			}
		})
	}
}
