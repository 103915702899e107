//go:build linux

package soak

import (
	"testing"

	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/wake"
)

func TestOnePassServesATakerThatIsSeveralRequestsAhead(t *testing.T) {
	st := openStage(peertest.Segment(t, segmentSize), wake.Futex, false)
	served := &st.ledger.workers[0]
	taker := &served.takers[0]
	taker.slot.Store(uint64(must(st.set.Acquire(sema.Auto)).ID()))
	taker.asked.Store(3)
	st.postTokens(served, new(sema.Batch))
	if posted := taker.posted.Load(); posted != 3 {
		t.Errorf("%d of 3 requests were served", posted)
	}
}
