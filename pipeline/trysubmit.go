package pipeline

// TrySubmit cannot wait in the line of blocked callers, and would never get in while they keep
// it from emptying. So once the line has moved since it was refused, it may leave one request
// there. A goroutine, its proxy, waits in its place.

// A turn is how far TrySubmit has got towards a place in the line.
type turn uint8

const (
	notRefused turn = iota
	refused
	passedOver
	queued
)

// moveLine is for when a blocked request has left the line, whether or not it got in.
func (p *conn) moveLine() {
	if p.turn == refused {
		p.turn = passedOver
	}
}

// mayQueue is false while it is for the caller to make room, by reaping.
func (p *conn) mayQueue() bool { return p.turn == passedOver && p.unreaped < p.cfg.MaxInFlight }

// dismissProxy ends the wait of the request that TrySubmit left, whose caller has been promised
// a completion.
func (p *conn) dismissProxy(err error) {
	if err != nil {
		p.ready.fail(p.proxy.Value.flight.tag, err)
		p.unreaped++
	}
	p.turn, p.proxy = notRefused, nil
}

// hasRoomForRefused ends a Reap that follows ErrFull. Room can be taken up by requests that
// have no completion to come: answered but not yet finished, withdrawn, or others' Calls.
func (p *conn) hasRoomForRefused() bool {
	if p.refused == none || !p.blocked.Empty() || p.isFull() {
		return p.refused != none && p.mayQueue()
	}
	free := p.free
	_, ok := free.take(p.refused)
	return ok || p.mayQueue()
}
