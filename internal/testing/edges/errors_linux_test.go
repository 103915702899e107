package edges

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/errs"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/syncrep"
)

// failers each return a call that a leader fails with the error that it is given.
var failers = map[string]func(t *testing.T, set *sema.Set) func(context.Context, error) error{
	"pipeline": func(t *testing.T, set *sema.Set) func(context.Context, error) error {
		p, failures := must(pipeline.Open(set, "failer", tinyPipeline)), make(chan error, 1)
		served := settest.Go(func() error { return p.Serve(t.Context(), func(pipeline.Batch) error { return <-failures }) })
		t.Cleanup(func() { settest.Expect(t, served, context.Canceled) })
		client := must(p.Connect(pipeline.ClientConfig{}))
		return func(ctx context.Context, failure error) error {
			failures <- failure
			_, err := client.Call(ctx, nil, nil)
			return err
		}
	},
	"group": func(_ *testing.T, set *sema.Set) func(context.Context, error) error {
		var failure error
		g := groupOf(set, func([]int) error { return failure }, nil)
		return func(ctx context.Context, err error) error { failure = err; return g.Submit(ctx, 1) }
	},
}

func eachFailer(t *testing.T, test func(t *testing.T, fail func(context.Context, error) error)) {
	for name, open := range failers {
		t.Run(name, func(t *testing.T) { test(t, open(t, primitive.Private())) })
		t.Run(name+" in a segment", func(t *testing.T) {
			_, set := settest.Segment(t)
			test(t, open(t, set))
		})
	}
}

func TestOnlyACallThatNeverRanSaysSo(t *testing.T) {
	eachFailer(t, func(t *testing.T, fail func(context.Context, error) error) {
		ended, cancel := context.WithTimeout(t.Context(), 0)
		defer cancel()
		downstream := group.New(group.Config[int]{Run: accept}).Submit(ended, 1)
		for given, matches := range map[error]error{
			context.DeadlineExceeded: context.DeadlineExceeded,
			downstream:               context.DeadlineExceeded,
			pipeline.ErrFull:         pipeline.ErrFull,
			pipeline.ErrClosed:       pipeline.ErrClosed,
		} {
			if err := fail(t.Context(), given); errors.Is(err, pipeline.ErrNeverRan) || !errors.Is(err, matches) {
				t.Errorf("a leader's %q arrives as %q", given, err)
			}
		}
		err := fail(ended, nil)
		wantError(t, err, group.ErrNeverRan)
		wantError(t, err, context.DeadlineExceeded)
	})
}

func TestLibrarysAndContextsErrorsAlwaysCross(t *testing.T) {
	eachFailer(t, func(t *testing.T, fail func(context.Context, error) error) {
		for _, given := range errs.Library {
			err := fail(t.Context(), fmt.Errorf("flush: %w", given))
			for _, other := range errs.Library {
				if errors.Is(err, other) != errors.Is(given, other) {
					t.Errorf("%q arrives as %q, and is wrong about %q", given, err, other)
				}
			}
		}
		wantError(t, fail(t.Context(), group.ErrOutcomeUnknown), pipeline.ErrOutcomeUnknown)
		if err := fail(t.Context(), errors.New(context.Canceled.Error())); errors.Is(err, context.Canceled) {
			t.Error("an error is taken for another with its message")
		}
	})
}

func TestEveryExportedErrorIsOneThatCrosses(t *testing.T) {
	const root = "../../.."
	files := slices.Concat(must(filepath.Glob(root+"/*/*.go")), must(filepath.Glob(root+"/internal/park/*.go")))
	if _, err := os.Stat(root + "/go.mod"); errors.Is(err, fs.ErrNotExist) {
		t.Skip("needs the source tree")
	}
	for _, file := range files {
		if made := regexp.MustCompile(`(?m)^(var |\t)Err[A-Z]\w* *= (errors|fmt)\.`).Find(must(os.ReadFile(file))); made != nil {
			t.Errorf("%s has %q; use package errs", file, made)
		}
	}
}

func TestQueuesCarryTheCausesThatTheyList(t *testing.T) {
	seg, set := settest.Segment(t)
	peer, cause := settest.Attach(t, seg), fmt.Errorf("%w: %w", io.ErrUnexpectedEOF, context.Canceled)
	wantCause := func(err error) {
		t.Helper()
		wantError(t, err, io.ErrUnexpectedEOF)
		wantError(t, err, context.Canceled)
	}
	type closer interface {
		ListErrors(...error) error
		CloseWithError(error)
	}
	list := func(closers ...closer) {
		for _, c := range closers {
			wantError(t, c.ListErrors(io.ErrUnexpectedEOF), nil)
		}
	}
	here, there := must(syncrep.OpenQueue(set, "queue")), must(syncrep.OpenQueue(peer, "queue"))
	list(here, there)
	ticket := must(here.Enqueue(background, 1))
	wantError(t, there.Fail(background, cause), nil)
	wantCause(ticket.Wait(background))

	mark := must(syncrep.OpenWatermark(set, "mark", syncrep.WatermarkConfig{}))
	primary := must(syncrep.OpenPrimary(background, set, "primary", must(syncrep.ParseStandbyNames("a"))))
	list(mark, primary)
	for _, c := range []closer{there, mark, primary} {
		c.CloseWithError(cause)
	}
	wantCause(here.Wait(background, 1))
	wantCause(mark.Wait(background, 1))
	wantCause(primary.Wait(background, syncrep.Flush, 1))
	if here.ListErrors(io.EOF, nil) == nil {
		t.Error("a nil error was listed")
	}
}
