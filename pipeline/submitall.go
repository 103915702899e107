package pipeline

import "context"

// submitAll admits as many requests at a time as fit, and leaves the first that does not to submit.
func (p *conn) submitAll(ctx context.Context, requests []Request, mayWait bool, pin term) (n int, err error) {
	for n < len(requests) {
		if err := p.check(ctx, requests[n].Data); err != nil {
			return n, err
		}
		if fitted := p.admitAll(requests[n:], mayWait, pin); fitted != 0 {
			n += fitted
			continue
		}
		if w := p.submit(requests[n].Tag, requests[n].Data, mayWait, pin); w != nil {
			if err := p.awaitAdmission(ctx, w); err != nil {
				return n, err
			}
		}
		n++
	}
	return n, nil
}

// admitAll is admit for many requests, with one store for them all. It takes the lock.
func (p *conn) admitAll(requests []Request, mayWait bool, pin term) (n int) {
	p.Lock()
	if !p.blocked.Empty() || p.screen(pin) != admitted {
		p.Queue.Unlock()
		return 0
	}
	ln, free := p.lane, p.free
	n = ln.requests.putAll(p.submitted, &free, requests[:max(min(len(requests), p.vacancies()), 0)], p.cfg.MaxRequest)
	if n != 0 {
		p.markForReap(requests[:n], pin)
	}
	if n == 0 || !p.publish(n) {
		p.Queue.Unlock()
		return 0
	}
	if p.free, p.unreaped = free, p.unreaped+n; !mayWait {
		p.turn = notRefused
	}
	p.Queue.Unlock()
	p.announce(ln)
	return n
}

func (p *conn) markForReap(requests []Request, pin term) {
	flights, notes, first, began := p.flights, p.lane.notes[:len(p.flights)], p.submitted, p.began()
	for i := range requests {
		position := (first + uint64(i)) & uint64(len(flights)-1)
		flights[position] = flight{forReap, requests[i].Tag, began}
		setNote(&notes[position], noNote)
	}
	p.setConditions(first, len(requests), began, conditions{pin: pin})
}
