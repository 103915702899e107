//go:build linux

package futex_test

import (
	"errors"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"github.com/wakeup/wakeup/futex"
)

func Example() {
	var ready atomic.Uint32
	go func() {
		ready.Store(1) // change the word first, then wake
		if _, err := futex.Wake(&ready, futex.All, futex.Private); err != nil {
			log.Fatal(err)
		}
	}()

	for ready.Load() == 0 {
		err := futex.Wait(&ready, 0, futex.Private, time.Time{})
		if err != nil && !errors.Is(err, futex.ErrValueChanged) && !errors.Is(err, futex.ErrInterrupted) {
			log.Fatal(err)
		}
	}
	fmt.Println("ready")
	// Output: ready
}
