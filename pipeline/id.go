package pipeline

import (
	"encoding/binary"
	"encoding/hex"
)

// An ID names a request. It is the same for each retry, and is never another request's, whatever
// the Client, and across restarts. To store one, store its bytes.
//
// Its first 8 bytes are drawn at random for each run of the segment, and the next 8 are its Index.
// Of two IDs that agree in those, the later request's is greater by [bytes.Compare].
type ID [24]byte

func newID(run, index, number uint64) (id ID) {
	binary.BigEndian.PutUint64(id[:], run)
	binary.BigEndian.PutUint64(id[8:], index)
	binary.BigEndian.PutUint64(id[16:], number)
	return id
}

// Index returns the ID's place in a table of MaxClients * MaxInFlight rows. Once a leader has
// taken a request, no leader is given an earlier one with the same Index, so that can be forgotten.
//
// To apply each request once, write its ID and its reply to this row in the transaction that applies
// it. A request that finds its own ID there is a retry, and is answered from the row.
func (id ID) Index() int { return int(binary.BigEndian.Uint64(id[8:])) }

// String returns the ID's bytes in hexadecimal.
func (id ID) String() string { return hex.EncodeToString(id[:]) }

// ID returns the ID of request i.
func (b Batch) ID(i int) ID {
	open := b.open()
	r, rows := open.runOf(i), uint64(open.core.cfg.MaxInFlight)
	// A lane admits a request only when the one that is MaxInFlight before it has been finished.
	number := r.numberOf(i)
	return newID(open.core.run, uint64(r.account.lane.index)*rows+number%rows, number)
}
