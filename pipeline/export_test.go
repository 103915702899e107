package pipeline

import "sync/atomic"

// Counters returns the counters of a client's lane, by name.
func Counters(c *Client) map[string]*atomic.Uint64 {
	ln := c.conn.lane
	return map[string]*atomic.Uint64{
		"submitted": &ln.submitted.word, "taken": &ln.taken, "finished": &ln.finished, "retired": &ln.retired,
		"answered": &ln.answered, "collected": &ln.collected, "lent": &ln.lent,
	}
}
