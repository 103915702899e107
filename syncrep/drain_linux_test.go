package syncrep

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"testing"
)

// A toy protocol: each message is a letter, and a reply has a position after it.
const (
	replyMessage      = 'r'
	lastReplyMessage  = 'l' // a reply and the goodbye in one
	goodbyeMessage    = 'x'
	unexpectedMessage = 'q'
	quietMessage      = '.' // stands for nothing more having arrived
	panicMessage      = 'p'
	goexitMessage     = 'g'
)

var (
	errGoodbye    = errors.New("goodbye")
	errInvalid    = errors.New("invalid message")
	errUnexpected = errors.New("unexpected message")
	errPanicked   = errors.New("the decoder panicked")
	errExited     = errors.New("the decoder called Goexit")
)

func message(kind byte, pos Position) []byte {
	return binary.BigEndian.AppendUint64([]byte{kind}, uint64(pos))
}

func decoder(messages ...[]byte) func() (Reply, bool, error) {
	stream := bytes.NewReader(bytes.Join(messages, nil))
	return func() (Reply, bool, error) {
		kind, err := stream.ReadByte()
		if err != nil {
			return Reply{}, false, err
		}
		switch kind {
		case replyMessage, lastReplyMessage:
			var pos [8]byte
			_, err := io.ReadFull(stream, pos[:])
			whole := err == nil // if not, the position is garbage
			if whole && kind == lastReplyMessage {
				err = errGoodbye
			}
			return at(Position(binary.BigEndian.Uint64(pos[:]))), whole, err
		case quietMessage:
			return Reply{}, false, nil
		case goodbyeMessage:
			return Reply{}, false, errGoodbye
		case unexpectedMessage:
			return Reply{}, false, errUnexpected
		case panicMessage:
			panic(errPanicked)
		case goexitMessage:
			runtime.Goexit()
		}
		return Reply{}, false, errInvalid
	}
}

// drain returns how a Drain ended, even if it did not return.
func drain(t *testing.T, standby *Standby, next func() (Reply, bool, error)) error {
	ended := make(chan error, 1)
	go func() {
		err := errExited
		defer func() {
			if thrown := recover(); thrown != nil {
				err = thrown.(error)
			}
			ended <- err
		}()
		_, err = standby.Drain(background, next)
	}()
	return receive(t, ended)
}

func TestEveryWayOutOfTheDrainReleases(t *testing.T) {
	ways := []struct {
		name     string
		lastKind byte
		then     []byte
		want     error
	}{
		{"nothing more", replyMessage, []byte{quietMessage}, nil},
		{"goodbye", replyMessage, []byte{goodbyeMessage}, errGoodbye},
		{"last reply with the goodbye", lastReplyMessage, nil, errGoodbye},
		{"EOF", replyMessage, nil, io.EOF},
		{"invalid message", replyMessage, []byte{0xff}, errInvalid},
		{"unexpected message", replyMessage, []byte{unexpectedMessage}, errUnexpected},
		{"torn message", replyMessage, message(replyMessage, 1<<60)[:4], io.ErrUnexpectedEOF},
		{"panic", replyMessage, []byte{panicMessage}, errPanicked},
		{"Goexit", replyMessage, []byte{goexitMessage}, errExited},
	}
	eachPrimary(t, "s1", func(t *testing.T, commits, senders *Primary) {
		standby, pos := join(senders, "s1"), Position(0)
		for _, way := range ways {
			t.Run(way.name, func(t *testing.T) {
				pos += 10
				w := commit(commits, pos)
				next := decoder(message(replyMessage, pos-1), message(way.lastKind, pos), way.then)
				wantError(t, drain(t, standby, next), way.want)
				wantFlushed(t, commits, pos)
				w.wantReleased(t)
			})
		}
	})
}

func TestDrainReleasesUnderADeadContext(t *testing.T) {
	eachPrimary(t, "s1", func(t *testing.T, commits, senders *Primary) {
		standby, first, second := join(senders, "s1"), commit(commits, 1), commit(commits, 2)
		must(standby.Drain(cancelled, replies(1)))
		first.wantReleased(t)

		unlock := holdLock(t, &commits.view.Core.queues)
		must(standby.Drain(cancelled, replies(2)))
		unlock()
		second.wantReleased(t)
	})
}

func TestCloseDoesNotLoseAReleaseLeftToTheLockHolder(t *testing.T) {
	eachPrimary(t, "s1", func(t *testing.T, commits, senders *Primary) {
		standby, w := join(senders, "s1"), commit(commits, 1)
		unlock := holdLock(t, &commits.view.Core.queues)
		must(standby.Drain(cancelled, replies(1)))
		standby.Close()
		unlock()
		wantFlushed(t, commits, 1)
		w.wantReleased(t)
	})
}

func TestCloseInsideTheDrainReleasesAndKeepsTheSlot(t *testing.T) {
	eachPrimary(t, "s1", func(t *testing.T, commits, senders *Primary) {
		standby, w, next := join(senders, "s1"), commit(commits, 1), replies(1)
		slot := standby.slot
		err := drain(t, standby, func() (Reply, bool, error) {
			reply, ok, _ := next()
			if !ok {
				standby.Close()
				if other := join(senders, "s2"); other.slot == slot {
					t.Error("the slot was lent again while Drain still had it")
				}
			}
			return reply, ok, nil
		})
		wantError(t, err, ErrClosed)
		wantFlushed(t, commits, 1)
		w.wantReleased(t)
	})
}

func TestEndlessRepliesCannotPutOffTheRelease(t *testing.T) {
	eachPrimary(t, "s1", func(t *testing.T, commits, senders *Primary) {
		standby, w, pos := join(senders, "s1"), commit(commits, 1), Position(0)
		more, err := standby.Drain(background, func() (Reply, bool, error) {
			if pos++; pos > 64 {
				return Reply{}, false, errors.New("Drain asked for more replies than it promises to")
			}
			return at(pos), true, nil
		})
		wantError(t, err)
		if !more {
			t.Fatal("Drain does not say that there may be more")
		}
		wantFlushed(t, commits, pos)
		w.wantReleased(t)
	})
}
