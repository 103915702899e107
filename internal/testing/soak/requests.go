//go:build linux

package soak

// A request to the pipeline names its sender, and its serial number decides the rest
// of its bytes and all of its answer. So either side can check what the other sent.

import (
	"bytes"
	"encoding/binary"
	"errors"
	"sync/atomic"

	"github.com/wakeup/wakeup/pipeline"
)

const (
	clientsPerWorker = 2 + actorsPerKind // the callers share two, and each submitter has one
	burst            = 6                 // the most requests that an actor makes at once
)

// It is small, so that callers wait for room and replies fall overdue. The spare
// clients are for a visitor, and for a search that races others' reconnecting.
var pipelineConfig = pipeline.Config{
	MaxClients:  Workers*clientsPerWorker + 4,
	MaxInFlight: 4,
	MaxRequest:  200,
	MaxReply:    300,
	Buffer:      400,
	Errors:      []error{errRefused, errChosen},
}

var errRefused = errors.New("this request was chosen to fail")

// A requestLedger has the serial numbers of the last requests at one place in a burst.
type requestLedger struct{ ran, released, answered, withdrawn atomic.Uint64 }

type request struct {
	worker, actor, place int // worker is Workers for a visitor, which has no ledger
	serial               uint64
	retries              bool // its client does
}

func (r request) bytes() []byte {
	header := binary.LittleEndian.AppendUint64(nil, r.serial)
	header = binary.LittleEndian.AppendUint16(header, uint16(r.actor))
	header = append(header, byte(r.worker), byte(r.place), 0)
	if r.retries {
		header[12] = 1
	}
	return fill(header, r.serial, len(header)+int(r.serial*31%uint64(pipelineConfig.MaxRequest-len(header)+1)))
}

func parseRequest(b []byte) request {
	require(len(b) >= 13, "a request is whole")
	r := request{int(b[10]), int(binary.LittleEndian.Uint16(b[8:])), int(b[11]), binary.LittleEndian.Uint64(b), b[12] != 0}
	require(bytes.Equal(b, r.bytes()), "a request arrives as it was sent")
	return r
}

func (r request) reply() []byte {
	return fill(nil, ^r.serial, int(r.serial*37%uint64(pipelineConfig.MaxReply+1)))
}

func (r request) refused() bool { return r.serial%17 == 0 }

// fill extends b to n bytes.
func fill(b []byte, seed uint64, n int) []byte {
	for len(b) < n {
		seed = seed*6364136223846793005 + 1
		b = binary.BigEndian.AppendUint64(b, seed)
	}
	return b[:n]
}

func (l *ledger) of(r request) *requestLedger {
	return &l.workers[r.worker].actors[r.actor].requests[r.place]
}
