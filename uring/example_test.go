//go:build linux

package uring_test

import (
	"fmt"
	"sync/atomic"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/uring"
)

// Whatever the ring does not take is still owed, and goes through futex(2).
func Example() {
	words := make([]atomic.Uint32, 100)
	var owed []uring.Wake
	for i := range words {
		words[i].Store(1)
		owed = append(owed, uring.Wake{Word: &words[i], N: 1, Scope: futex.Private})
	}

	sent := 0
	if ring, err := uring.New(128); err == nil {
		defer ring.Close()
		if ring.Probe() == nil {
			res, _ := ring.Submit(owed) // Taken is right even after an error
			sent, owed = res.Taken-len(res.Failed), owed[res.Taken:]
		}
	}
	for _, w := range owed {
		if _, err := futex.Wake(w.Word, w.N, w.Scope); err == nil {
			sent++
		}
	}
	fmt.Println(sent, "wakes sent")
	// Output: 100 wakes sent
}
