package lock_test

import (
	"context"
	"fmt"
	"log"

	"github.com/wakeup/wakeup/lock"
)

func Example() {
	ctx := context.Background()
	m := lock.New()
	if err := m.RLock(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println("beside a reader:", m.TryLock())
	m.RUnlock()
	fmt.Println("alone:", m.TryLock())
	m.Unlock()
	// Output:
	// beside a reader: false
	// alone: true
}
