package lock_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// A writer goes in the middle of a transfer, and the next to come finds the books balanced.
func ExampleOpen() {
	type books struct{ Total, Checking, Savings int64 }
	const slots = 64
	ctx := context.Background()
	seg, err := shm.CreateAnonymous(sema.SetSize(slots) + lock.Size(slots) + shm.SizeOf[books](1))
	if err != nil {
		log.Fatal(err)
	}
	defer seg.Close()

	// Each process runs this.
	open := func() (*sema.Set, *lock.RWMutex, *books) {
		b, err1 := shm.Value[books](seg, "books")
		set, err2 := sema.OpenSet(seg, "slots", sema.SetConfig{Slots: slots})
		m, err3 := lock.Open(set, "books lock", lock.Config{Repair: func() error {
			b.Savings = b.Total - b.Checking
			return nil
		}})
		if err := errors.Join(err1, err2, err3); err != nil {
			log.Print(err)
		}
		return set, m, b
	}

	set, m, b := open()
	if m.Lock(ctx) == nil {
		*b = books{Total: 100, Checking: 100}
		b.Checking -= 30
		_ = set.Close() // as good as a crash
	}

	_, m, b = open()
	if m.RLock(ctx) == nil {
		defer m.RUnlock()
		fmt.Println(b.Checking, b.Savings)
	}
	// Output: 70 30
}
