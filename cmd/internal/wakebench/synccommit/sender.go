//go:build linux

package synccommit

import (
	"context"
	"errors"
	"sync"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/pgrepl"
	"github.com/wakeup/wakeup/syncrep"
)

// A sender serves one standby. One goroutine sends the log and another takes
// the replies, so that a full socket never delays a release.
type sender struct {
	*leader
	stream  *pgrepl.Stream
	seat    seat
	listed  bool
	standby *syncrep.Standby
	// backlog is where the log ended when the standby connected. It has caught
	// up once it has been sent that much.
	backlog  uint64
	caughtUp bool

	first      pgrepl.Reply // read before a drain, which must not block
	firstTaken bool
	readingNS  int64 // spent reading during this drain
}

func (l *leader) stream(ctx context.Context, stream *pgrepl.Stream) error {
	s := &sender{leader: l, stream: stream, seat: l.seats.take(stream), listed: l.lists(stream.Name()), backlog: l.log.Flushed()}
	defer s.seat.leave()
	if s.listed {
		s.seat.listed.Store(true)
	}

	sending, stop := context.WithCancel(ctx)
	var sendErr error
	var sent sync.WaitGroup
	sent.Go(func() {
		// After a disconnection there may still be replies to read.
		if err := s.send(sending); sending.Err() == nil && !pgrepl.Disconnected(err) {
			sendErr = err
			stream.Interrupt()
		}
	})
	err := s.receive(ctx)
	stop()
	stream.Interrupt()
	if sent.Wait(); sendErr != nil {
		return sendErr
	}
	return err
}

func (s *sender) send(ctx context.Context) (err error) {
	slot, err := s.set.Acquire(s.env.Mode.Sleep)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, slot.Release()) }()
	flushed := s.flushed.With(slot)
	behind := func() bool { return s.stream.Sent() < s.log.Flushed() }
	for ctx.Err() == nil {
		if err := flushed.Wait(ctx, behind); err != nil {
			return err
		}
		if err := s.stream.Send(); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (s *sender) receive(ctx context.Context) (err error) {
	slot, err := s.set.Acquire(s.env.Mode.Sleep)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, slot.Release()) }()
	if s.standby, err = s.primary.With(slot).Connect(ctx, s.stream.Name()); err != nil {
		return err
	}
	defer s.standby.Close()
	next := s.next
	for {
		if s.first, _, err = s.stream.Next(true); err != nil {
			return err
		}
		began := wakebench.Now()
		s.firstTaken, s.readingNS = false, 0
		s.observe(s.first, began)
		// Whatever a drain leaves unread starts the next one.
		_, err := s.standby.Drain(ctx, next)
		s.releaseNS.Add(uint64(wakebench.Now() - began - s.readingNS))
		if err != nil {
			return err
		}
	}
}

func (s *sender) next() (_ syncrep.Reply, ok bool, err error) {
	reply := s.first
	if ok = !s.firstTaken; !ok {
		began := wakebench.Now()
		reply, ok, err = s.stream.Next(false)
		now := wakebench.Now()
		if s.readingNS += now - began; ok {
			s.observe(reply, now)
		}
	}
	s.firstTaken = true
	return syncrep.Reply{
		Write: syncrep.Position(reply.Write),
		Flush: syncrep.Position(reply.Flush),
		Apply: syncrep.Position(reply.Apply),
	}, ok, err
}

// observe does the bookkeeping for a reply, before the library sees it.
func (s *sender) observe(reply pgrepl.Reply, now int64) {
	pos := [...]uint64{syncrep.Write: reply.Write, syncrep.Flush: reply.Flush, syncrep.Apply: reply.Apply}[s.level]
	if s.listed {
		s.seat.stamp(pos, now)
		if s.seat.builtIn == nil {
			s.seat.hold(s.level, pos)
		}
	}
	if !s.caughtUp && s.stream.Sent() >= s.backlog {
		s.caughtUp = true
		s.standby.CaughtUp()
		if b := s.seat.builtIn; b != nil {
			b.once.Do(func() { close(b.replied) })
		}
	}
}
