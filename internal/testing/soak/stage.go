//go:build linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync/atomic"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/internal/primitive"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
	"github.com/wakeup/wakeup/wake"
)

// Workers is the number of worker processes.
const Workers = 4

const (
	takersPerWorker = 1024 // actors that wait for tokens on their own slots
	actorsPerKind   = 4    // of each other kind, in each worker
	otherKinds      = 14
	actorsPerWorker = takersPerWorker + otherKinds*actorsPerKind

	// Too few for a dead worker's slots beside its successor's, so a leak shows.
	slots = Workers * (actorsPerWorker + clientsPerWorker + 18)

	permits = 2 // tokens in the counting semaphore
	weight  = 5 // permits in the weighted one
	quorum  = 2
)

// A ledger is the soak's own record of what has been asked and granted, against
// which each wait is checked.
type ledger struct {
	round atomic.Uint64 // odd while running, even while resting
	ended atomic.Bool
	bulk  atomic.Bool // this round, only the takers do more than one operation
	lone  atomic.Bool // this round, only one actor contends for the weighted semaphore
	_     [44]byte

	logEnd  atomic.Uint64 // the highest position that anyone waits for
	serials atomic.Uint64
	inBatch atomic.Bool
	inCrowd atomic.Bool
	writer  atomic.Uint32 // the shm.Process in the lock's exclusive section
	permits atomic.Int64  // the most that the counting semaphore can have out

	leader   atomic.Uint32 // the shm.Process that last began to lead the pipeline
	inTerm   atomic.Bool
	forfeits atomic.Uint64 // its leaders that have died, or left work undone

	scarceOwners [scarceSlots]atomic.Uint32 // shm.Processes

	bank    bankLedger
	workers [Workers]workerLedger
}

type workerLedger struct {
	process  atomic.Uint32
	ready    atomic.Bool
	inLead   atomic.Bool   // it leads, or has led and may still have replies to deliver
	rested   atomic.Int64  // actors that have finished this round
	holders  atomic.Int64  // of the counting semaphore
	weighs   atomic.Int64  // its permits of the weighted semaphore
	readers  atomic.Int64  // of the lock
	held     atomic.Uint64 // the position that its standby has reported
	heldDead atomic.Uint64 // the same for its last dead incarnation, which counts until its death is noticed
	asks     atomic.Bool   // set after a taker's request, cleared before they are served

	takers [takersPerWorker]takerLedger
	actors [actorsPerWorker]actorLedger
}

// A poster can die between its post and its record of it, so there are two
// counts: a token that was never attempted is doubled or early, and one that
// was posted and not taken is lost.
type takerLedger struct {
	slot                     atomic.Uint64
	asked, attempted, posted atomic.Uint64
}

type actorLedger struct {
	round          atomic.Uint64 // the last that it finished
	ran, withdrawn atomic.Uint64 // serial numbers of group items, or of requests
	running        atomic.Uint64 // its transaction's ID, until it begins to commit
	requests       [burst]requestLedger
}

type item struct {
	Worker, Actor uint32
	Serial        uint64
	Answer        uint64 // the batch's: Serial, inverted
}

// A stage is one process's view of everything under test.
type stage struct {
	seg     *shm.Segment
	set     *sema.Set
	ledger  *ledger
	gate    *cond.Registry          // the round has changed
	demand  [Workers]*cond.Registry // there is work for that worker's driver
	turn    *cond.Registry          // the pipeline has a new leader
	chatter *cond.Registry
	limiter *sema.Semaphore
	pool    *sema.Weighted
	lock    *lock.RWMutex
	group   *group.Group[item]
	waitOut *group.Group[item] // the same group; no worker closes it under load, so the two may differ
	crowd   *group.Group[item] // whose callers gather
	array   *procarray.Array
	log     *group.Group[commitRecord]
	queue   *syncrep.Queue
	primary *syncrep.Primary
	scarce  scarce
	positions

	pipeline *pipeline.Pipeline
	shared   [2]*pipeline.Client // a worker's callers'; the second has a timeout
}

const segmentSize = 11 << 20

var anyTwo = syncrep.Config{Method: syncrep.Any, Count: quorum, Names: []string{"*"}}

func openLedger(seg *shm.Segment) *ledger {
	return must(shm.Value[ledger](seg, "ledger"))
}

// openStage ends the process if it fails, as does every check here.
func openStage(seg *shm.Segment, kind wake.Kind, isWorker bool) *stage {
	st := &stage{seg: seg, ledger: openLedger(seg)}
	st.set = must(sema.OpenSet(seg, "slots", sema.SetConfig{Slots: slots, Backend: must(wake.New(wake.Config{Kind: kind}))}))
	st.gate = must(cond.Open(st.set, "gate"))
	for w := range st.demand {
		st.demand[w] = must(cond.Open(st.set, fmt.Sprint("demand ", w)))
	}
	st.turn = must(cond.Open(st.set, "turn"))
	st.chatter = must(cond.Open(st.set, "chatter"))
	st.limiter = must(sema.OpenSemaphore(seg, "limiter"))
	batches := group.Config[item]{
		RunEach:  st.runBatch,
		Errors:   []error{errRefusedItem},
		MaxItems: 5,
		Repair:   func() error { st.ledger.inBatch.Store(false); return nil },
	}
	st.group = must(group.Open(st.set, "group", batches))
	batches.WaitOut = true
	st.waitOut = must(group.Open(st.set, "group", batches))
	st.crowd = must(group.Open(st.set, "crowd", group.Config[item]{
		Run:    st.runCrowd,
		Repair: func() error { st.ledger.inCrowd.Store(false); return nil },
	}))
	primitive.GatherFrom(st.crowd, 0)
	st.queue = must(syncrep.OpenQueue(st.set, "queue"))
	st.positions = openPositions(seg, st.set)
	st.primary = must(syncrep.OpenPrimary(context.Background(), st.set, "primary", anyTwo))
	st.openBank(isWorker)
	cfg := pipelineConfig
	cfg.MaxBatch = rand.N(2) * 5
	st.pipeline = must(pipeline.Open(st.set, "pipeline", cfg))
	st.pool = must(sema.OpenWeighted(st.set, "pool", weight))
	st.lock = must(lock.Open(st.set, "lock", lock.Config{Repair: func() error { st.ledger.writer.Store(0); return nil }}))
	st.scarce = openScarce(seg)
	return st
}

func (st *stage) alive(w *workerLedger) bool { return st.seg.Alive(shm.Process(w.process.Load())) }

// exitViolation is the status of a process that saw a guarantee broken.
const exitViolation = 3

func require(holds bool, what string) {
	if !holds {
		ok(errors.New("not true: " + what))
	}
}

// ok reports whether err is nil. Any error but those allowed ends the process.
func ok(err error, allowed ...error) bool {
	if err == nil {
		return true
	}
	for _, target := range allowed {
		if errors.Is(err, target) {
			return false
		}
	}
	fmt.Fprintf(os.Stderr, "soak: process %d: %v\n", os.Getpid(), err)
	os.Exit(exitViolation)
	return false
}

func must[T any](v T, err error) T {
	ok(err)
	return v
}
