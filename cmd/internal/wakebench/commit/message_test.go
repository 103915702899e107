//go:build linux

package commit

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
)

func TestReplyDependsOnEveryByteOfItsRequest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		i := id(rapid.Uint64().Draw(t, "id"))
		a := newAuthor(rapid.IntRange(idSize, 100).Draw(t, "size"), i.client())
		request := slices.Clone(a.write(i))
		a.write(i + 1) // a driver has written others since
		if answer(request) != a.replyTo(i) {
			t.Fatal("the right reply was refused")
		}
		if answer(request) == a.replyTo(i+idOf(0, 1)) {
			t.Fatal("the reply passed for that to the next commit")
		}
		request[rapid.IntRange(0, len(request)-1).Draw(t, "byte")] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
		if answer(request) == a.replyTo(i) {
			t.Fatal("the reply to a damaged request passed")
		}
	})
}

func TestEveryByteOfAReplyIsChecked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		i := id(rapid.Uint64().Draw(t, "id"))
		spec := wakebench.Spec{Settings: wakebench.Settings{Reply: rapid.IntRange(0, 100).Draw(t, "size")}}
		leader, client := newReplier(spec), newReplier(spec)
		reply := leader.write(i)
		if !client.wrote(reply, i) || client.wrote(reply, i+1) || client.wrote(reply[:len(reply)-1], i) {
			t.Fatal("only the right reply may pass")
		}
		reply[rapid.IntRange(0, len(reply)-1).Draw(t, "byte")] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
		if client.wrote(reply, i) {
			t.Fatal("a damaged reply passed")
		}
	})
}

type heldRequests struct {
	Batch
	requests [][]byte
}

func (h heldRequests) Request(i int) []byte { return h.requests[i] }

func TestLogHoldsTheRequestsOfEveryProcess(t *testing.T) {
	state := new(logState)
	created, err := createLog(t.TempDir(), state)
	if err != nil {
		t.Fatal(err)
	}
	defer created.file.Close()
	joined, err := joinLog(state)
	if err != nil {
		t.Fatal(err)
	}
	defer joined.file.Close()

	requests := [][]byte{bytes.Repeat([]byte("a"), writeSize+1), []byte("b"), []byte("c")}
	if err := created.append([]uint32{0, 1, 2}, heldRequests{requests: requests}); err != nil {
		t.Fatal(err)
	}
	if err := joined.append([]uint32{7}, nil); err != nil {
		t.Fatal(err)
	}
	record := [recordSize]byte{7}
	got, err := io.ReadAll(created.file)
	if want := append(slices.Concat(requests...), record[:]...); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the log has %d bytes, not the %d written (%v)", len(got), len(want), err)
	}
}
