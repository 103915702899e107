package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/syncrep"
)

// synctest.Wait returns once every goroutine is asleep, so a caller that has not
// returned by then is held, and not merely slow.
func TestBatchesStayOpenTogetherUntilEachIsConfirmed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		primary, err := syncrep.NewPrimary(syncrep.Config{Method: syncrep.Any, Count: 2, Names: []string{"*"}})
		must(t, err)
		var standbys [2]*syncrep.Standby
		for i := range standbys {
			standbys[i], err = primary.Connect(ctx, fmt.Sprint("standby", i))
			must(t, err)
			defer standbys[i].Close()
			standbys[i].CaughtUp()
		}

		const batches = 4
		commits, shipped := pipeline.New(pipeline.Config{}), make(chan syncrep.Position, batches)
		go func() {
			_ = commits.Lead(ctx, func(leader *pipeline.Leader) error {
				return lead(ctx, leader, primary, func(end syncrep.Position) { shipped <- end })
			})
		}()
		client, err := commits.Connect(pipeline.ClientConfig{})
		must(t, err)
		defer client.Close()

		returned, failed := make(chan uint64, batches), make(chan error, batches)
		for i := range batches {
			go func() {
				if reply, err := client.Call(t.Context(), []byte("line"), nil); err != nil {
					failed <- err
				} else {
					returned <- binary.BigEndian.Uint64(reply)
				}
			}()
			if synctest.Wait(); len(shipped) != i+1 {
				t.Fatalf("with %d batches open, the leader did not ship another", i)
			}
		}

		for _, step := range []struct {
			standby int
			flushed syncrep.Position
			want    []uint64
		}{
			{0, 4, nil}, // one standby is not enough
			{1, 1, []uint64{1}},
			{1, 3, []uint64{2, 3}},
		} {
			must(t, standbys[step.standby].Report(ctx, syncrep.Reply{Write: 4, Flush: step.flushed}))
			synctest.Wait()
			var got []uint64
			for len(returned) > 0 {
				got = append(got, <-returned)
			}
			if slices.Sort(got); !slices.Equal(got, step.want) || len(failed) > 0 {
				t.Fatalf("after %+v, %v returned and %d failed", step, got, len(failed))
			}
		}

		cancel()
		if err := <-failed; !errors.Is(err, syncrep.ErrNotConfirmed) {
			t.Errorf("when the leader stopped, the last caller got %v", err)
		}
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
