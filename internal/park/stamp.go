package park

import "time"

// A Stamp dates what one process has left for another to take up, so that a poll can take it
// back if that one is stopped. It is the low bits of the Unix time in milliseconds. The wall
// clock is the one that all containers share, and a step of it can only shorten a grace, or
// lengthen it by a poll.
type Stamp uint32

// grace is how long a waiter has to come. With the poll's period it makes less than a second.
const grace = 250 * time.Millisecond

// Now reads the clock.
func Now() Stamp { return Stamp(time.Now().UnixMilli()) }

// Expired reports whether a waiter that was offered something at s has had its time.
func (s Stamp) Expired() bool { return s.distance(Now()) >= grace }

// distance has no sign, since the clock may have stepped either way.
func (s Stamp) distance(to Stamp) time.Duration {
	return (time.Duration(int32(to-s)) * time.Millisecond).Abs()
}
