//go:build linux

package synccommit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/pgrepl"
	pt "github.com/wakeup/wakeup/cmd/internal/wakebench/pgrepl/pgrepltest"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/wal"
	"github.com/wakeup/wakeup/syncrep"
)

// awaitingPeer returns a standby that has been sent one commit, and the wait
// that only its reply can end.
func awaitingPeer(r *rig) (peer *pt.Peer, end uint64, ticket syncrep.Ticket) {
	peer = pt.Stream(r.t, r.addr, "s1", wal.Origin)
	peer.Send(pt.Reply(wal.Origin, wal.Origin, 0))
	must(r.t, r.Ready(r.ctx))
	end = r.flushLocally(1)
	peer.AwaitLog(end)
	ticket, err := r.primary.Enqueue(r.ctx, syncrep.Flush, syncrep.Position(end))
	must(r.t, err)
	return peer, end, ticket
}

// The reply and what follows it leave in one write, so one drain meets both.
func TestEveryWayOutOfTheDrainReleases(t *testing.T) {
	torn := pt.Reply(1, 1, 1)[:20]
	for name, c := range map[string]struct {
		then    []byte
		hangUp  bool
		dropped error
	}{
		"nothing more":        {},
		"goodbye":             {then: pt.Encode(&pgproto3.Terminate{}), hangUp: true},
		"end of copy":         {then: pt.Encode(&pgproto3.CopyDone{})},
		"EOF":                 {hangUp: true, dropped: io.ErrUnexpectedEOF},
		"invalid message":     {then: pt.CopyData([]byte("?")), dropped: pgrepl.ErrProtocol},
		"unknown message":     {then: []byte("?\x00\x00\x00\x04"), dropped: pgrepl.ErrProtocol},
		"unexpected message":  {then: pt.Query("IDENTIFY_SYSTEM"), dropped: pgrepl.ErrProtocol},
		"oversized message":   {then: []byte("d\x7f\xff\xff\xff"), dropped: pgrepl.ErrProtocol},
		"torn, then silence":  {then: torn},
		"torn, then hangs up": {then: torn, hangUp: true, dropped: io.ErrUnexpectedEOF},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, testSpec(1, 0, "s1"))
			peer, end, ticket := awaitingPeer(r)
			peer.Send(pt.Reply(end, wal.Origin, 0), pt.Reply(end, end, 0), c.then)
			if c.hangUp {
				must(t, peer.CloseWrite())
			}
			must(t, ticket.Wait(r.ctx))
			if c.dropped != nil {
				if err := receive(r, r.drops); !errors.Is(err, c.dropped) {
					t.Errorf("dropped for %v, want %v", err, c.dropped)
				}
			}
		})
	}
}

func TestPanicInTheDrainReleases(t *testing.T) {
	r := newRig(t, testSpec(1, 0, "s1"))
	ticket, err := r.primary.Enqueue(r.ctx, syncrep.Flush, wal.Origin)
	must(t, err)
	server := pgrepl.Server{Log: r.log, Dropped: r.dropped}
	server.Stream = func(ctx context.Context, stream *pgrepl.Stream) (err error) {
		standby, err := r.primary.Connect(ctx, stream.Name())
		if err != nil {
			return err
		}
		defer standby.Close()
		standby.CaughtUp()
		defer func() { err = fmt.Errorf("recovered from %v", recover()) }()
		_, err = standby.Drain(ctx, func() (syncrep.Reply, bool, error) {
			reply, ok, err := stream.Next(true)
			if err != nil {
				panic("a bug")
			}
			return syncrep.Reply{Flush: syncrep.Position(reply.Flush)}, ok, nil
		})
		return err
	}
	listener, err := pgrepl.Listen("127.0.0.1:0")
	must(t, err)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(r.ctx, listener) })
	t.Cleanup(serving.Wait)

	pt.Stream(t, listener.Addr(), "s1", wal.Origin).Send(pt.Reply(wal.Origin, wal.Origin, 0), pt.CopyData(nil))
	if err := receive(r, r.drops); errors.Unwrap(err).Error() != "recovered from a bug" {
		t.Error(err)
	}
	must(t, ticket.Wait(r.ctx))
}

func TestEndlessRepliesDoNotPutOffTheRelease(t *testing.T) {
	r := newRig(t, testSpec(1, 0, "s1"))
	peer, end, ticket := awaitingPeer(r)
	var flooding sync.WaitGroup
	defer flooding.Wait()
	defer peer.Close()
	flooding.Go(func() {
		flood := slices.Repeat(pt.Reply(end, end, 0), 10_000)
		for err := error(nil); err == nil; {
			_, err = peer.Write(flood)
		}
	})
	must(t, ticket.Wait(r.ctx))
}

func TestReplyBeyondTheLogReleasesNothing(t *testing.T) {
	r := newRig(t, testSpec(1, 0, "s1"))
	peer, end, ticket := awaitingPeer(r)
	defer ticket.Cancel()
	peer.Send(pt.Reply(end+1, end+1, 0))
	if err := receive(r, r.drops); !errors.Is(err, pgrepl.ErrProtocol) {
		t.Error(err)
	}
	if got := r.primary.Position(syncrep.Flush); got != wal.Origin {
		t.Errorf("confirmed %#x", got)
	}
}
