package pipeline_test

import (
	"context"
	"errors"
	"math"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
)

func TestDamagedPipelineNeverFaultsOrSpins(t *testing.T) {
	cfg := small
	cfg.MaxClients = 6
	settest.Damage(t, "pipeline", pipeline.Size(settest.Slots, cfg), func(set *sema.Set) (func(context.Context), error) {
		p, err := opener(cfg)(set)
		return func(ctx context.Context) {
			ctx, stop := context.WithCancel(ctx)
			served := settest.Go(func() error { return p.Serve(ctx, echo) })
			if client, err := p.Connect(pipeline.ClientConfig{}); err == nil {
				_ = client.TrySubmit(1, make([]byte, 150))
				_, _ = client.Call(ctx, make([]byte, 100), nil)
				_, _ = client.Reap(ctx)
				_, _ = client.TrySubmitAll(tagged("a", "b"))
				_ = client.ReapFunc(ctx, func(completions []pipeline.Completion) { show(completions) })
				client.Close()
			}
			figures(p)
			stop()
			_ = settest.Receive(t, served)
		}, err
	})
}

func TestDamageToOneLaneEndsItsCallsAndSparesTheOthers(t *testing.T) {
	for _, word := range []string{"submitted", "taken", "answered"} {
		t.Run(word, func(t *testing.T) {
			seg, set := settest.Segment(t)
			p := open(t, set, small)
			damaged, sound, l := connect(t, p, 0), connect(t, open(t, settest.Attach(t, seg), small), 0), lead(t, p)
			result := call(t.Context(), damaged, "held", "")
			held := l.take("held")
			pipeline.Counters(damaged)[word].Store(1 << 40)
			submit(t, sound, 1, "sound")
			l.echo("sound")
			settest.Check(t, held.Release(nil))
			settest.Expect(t, result, pipeline.ErrBroken, pipeline.ErrOutcomeUnknown)
			if err := damaged.TrySubmit(0, nil); !errors.Is(err, pipeline.ErrBroken) {
				t.Errorf("TrySubmit returned %v", err)
			}
			settest.Check(t, reap(t, sound, 1)[0].Err)
			connect(t, p, 0)
			if _, err := p.Connect(pipeline.ClientConfig{}); !errors.Is(err, pipeline.ErrTooManyClients) || !errors.Is(err, pipeline.ErrBroken) {
				t.Errorf("Connect returned %v", err)
			}
		})
	}
}

func TestCounterThatIsDamagedToJustBelowZeroDoesNotPanicTheLeader(t *testing.T) {
	p := pipeline.New(small)
	damaged, sound, l := connect(t, p, 0), connect(t, p, 0), lead(t, p)
	submit(t, damaged, 1, "held")
	held := l.take("held")
	pipeline.Counters(damaged)["taken"].Store(math.MaxUint64)
	submit(t, sound, 1, "sound")
	later := l.take("sound")
	settest.Check(t, errors.Join(held.Release(nil), later.Release(nil)))
}
