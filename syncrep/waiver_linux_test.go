//go:build pausepoints

package syncrep

import (
	"context"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/sema"
)

func TestOpenerDoesNotGetAheadOfOneThatIsLiftingTheWaiver(t *testing.T) {
	seg, set := settest.Segment(t)
	must(OpenPrimary(background, set, "primary", Config{}))
	cfg, other := must(ParseStandbyNames("a")), settest.Attach(t, seg)
	settest.Meanwhile(t, "primary.apply.begun", func() {
		ctx, cancel := context.WithTimeout(background, time.Millisecond)
		defer cancel()
		wantError(t, must(OpenPrimary(ctx, other, "primary", cfg)).Wait(ctx, Flush, 1), context.DeadlineExceeded)
	})
	must(OpenPrimary(background, set, "primary", cfg))
}

func TestOpeningAPrimaryWhoseListWasEmptiedNeedsNoSlot(t *testing.T) {
	seg, set := settest.Segment(t)
	cfg := must(ParseStandbyNames("a"))
	p, other := must(OpenPrimary(background, set, "primary", cfg)), settest.Attach(t, seg)
	settest.Check(t, p.Configure(background, Config{}))
	for range settest.Slots {
		must(other.Acquire(sema.Auto))
	}
	_, err := OpenPrimary(background, other, "primary", cfg)
	settest.Check(t, err)
}
