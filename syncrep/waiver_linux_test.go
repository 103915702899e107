//go:build pausepoints

package syncrep

import (
	"context"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/testing/settest"
)

func TestOpenerDoesNotGetAheadOfOneThatIsLiftingTheWaiver(t *testing.T) {
	seg, set := settest.Segment(t)
	must(OpenPrimary(background, set, "primary", Config{}))
	cfg, other := must(ParseStandbyNames("a")), settest.Attach(t, seg)
	settest.Meanwhile(t, "primary.apply.begun", func() {
		ctx, cancel := context.WithTimeout(background, time.Millisecond)
		defer cancel()
		_, err := OpenPrimary(ctx, other, "primary", cfg)
		wantError(t, err, context.DeadlineExceeded)
	})
	must(OpenPrimary(background, set, "primary", cfg))
}
