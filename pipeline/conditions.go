package pipeline

import "time"

// conditions are what a caller asks of a request, beyond its bytes.
type conditions struct {
	deadline int64
	pin      term
}

// setConditions costs a lane next to nothing until one of its requests has had some.
func (p *conn) setConditions(first uint64, requests int, began time.Duration, cond conditions) {
	ln, end := p.lane, first+uint64(requests)
	if began != undated {
		cond.deadline = earlier(cond.deadline, p.deadlines.expiryOf(began))
	}
	if cond.deadline != 0 || ln.dated.Load() {
		for number := first; number != end; number++ {
			ln.setDeadline(number, cond.deadline)
		}
	}
	if ln.pinned.Load() {
		for number := first; number != end; number++ {
			if pin := ln.pin(number); term(pin.Load()) != cond.pin {
				pin.Store(uint64(cond.pin))
			}
		}
	}
}
