package pipeline

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	"github.com/wakeup/wakeup/internal/table"
)

func TestFifoKeepsMessagesWholeAndRefusesOnlyWhenNearlyFull(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		messages, longest := rapid.IntRange(1, 9).Draw(t, "messages"), rapid.IntRange(1, 20).Draw(t, "longest")
		buffer := rapid.IntRange(longest, 250).Draw(t, "buffer")
		var f fifo
		table.OnHeap(1).Lay(nil, func(l *table.Layout) { f.place(l, messages, longest, buffer) })
		var oldest uint64
		var model [][]byte
		var free room
		var fresh bool // nothing has been dropped since free was read
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				if len(model) == messages {
					t.Skip()
				}
				next := oldest + uint64(len(model))
				message := bytes.Repeat([]byte{byte(next)}, rapid.IntRange(0, longest).Draw(t, "length"))
				if stale := rapid.Bool().Draw(t, "stale"); !stale || next == 0 {
					free, fresh = f.roomAfter(oldest, next), true
				}
				if at, ok := free.take(len(message)); ok {
					f.put(next, at, message)
					model = append(model, message)
				} else if held := len(bytes.Join(model, nil)); fresh && (len(model) == 0 || held+len(message)+longest < buffer) {
					t.Fatalf("%d bytes were refused beside %d", len(message), held)
				}
			},
			"drop": func(t *rapid.T) {
				n := rapid.IntRange(0, len(model)).Draw(t, "dropped")
				oldest, model, fresh = oldest+uint64(n), model[n:], false
			},
			"": func(t *rapid.T) {
				for i, want := range model {
					if s := f.spans[f.position(oldest+uint64(i))]; !f.holds(s) || !bytes.Equal(f.at(s), want) {
						t.Fatalf("message %d is at %v, and is not %v", i, s, want)
					}
				}
				held := uint64(len(bytes.Join(model, nil)))
				if used := f.used(oldest, oldest+uint64(len(model))); used < held || used >= held+uint64(longest) {
					t.Fatalf("%d bytes count as %d", held, used)
				}
			},
		})
	})
}
