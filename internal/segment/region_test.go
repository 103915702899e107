//go:build linux

package segment_test

import (
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/shm"
)

func TestRegionsRefuseWhatDoesNotFit(t *testing.T) {
	seg := peertest.Segment(t, 128)
	must(seg.Region("a", 1))
	_, err := seg.Region("a", 2)
	wantErr(t, err, shm.ErrMismatch)
	_, err = seg.Region("b", 65)
	wantErr(t, err, shm.ErrFull)
	must(seg.Region("b", 64))

	seg = peertest.Segment(t, 2000*64)
	for i := range 1024 {
		must(seg.Region(strconv.Itoa(i), 1))
	}
	_, err = seg.Region("one more", 1)
	wantErr(t, err, shm.ErrFull)
}

func TestRacingRegionsAgreeAndDoNotOverlap(t *testing.T) {
	const regions, racers = 50, 4
	seg := peertest.Segment(t, regions*64)
	var all sync.WaitGroup
	for racer := range racers {
		own := peertest.Attach(t, seg)
		all.Go(func() {
			for _, i := range rand.New(rand.NewPCG(uint64(racer), 0)).Perm(regions) {
				must(own.Region(strconv.Itoa(i), racers))[racer] = byte(i + 1)
			}
		})
	}
	all.Wait()
	for i := range regions {
		for racer, got := range must(seg.Region(strconv.Itoa(i), racers)) {
			if got != byte(i+1) {
				t.Fatalf("region %d has %d from racer %d", i, got, racer)
			}
		}
	}
}

func TestDamagedHeaderGivesErrorsNotFaults(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		seg := peertest.Segment(t, 4096)
		must(seg.Region("old", 100))
		tables := segment.Tables(inside(seg))
		for range 1 << random.IntN(15) {
			tables[random.IntN(len(tables))] = byte(random.Uint32())
		}
		other := peertest.Attach(t, seg)
		other.Recover()
		for _, name := range []string{"old", "new"} {
			region, err := other.Region(name, 100)
			if err != nil && !errors.Is(err, shm.ErrBroken) && !errors.Is(err, shm.ErrFull) && !errors.Is(err, shm.ErrMismatch) {
				t.Fatalf("seed %d: %v", seed, err)
			}
			clear(region)
		}
		check(t, errors.Join(other.Close(), seg.Close()))
	}
}
