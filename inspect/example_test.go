package inspect_test

import (
	"context"
	"fmt"
	"log"

	"github.com/wakeup/wakeup/inspect"
	"github.com/wakeup/wakeup/syncrep"
)

// A health check can ask why a primitive's callers wait.
func ExampleOf() {
	primary, err := syncrep.NewPrimary(syncrep.Config{Method: syncrep.Any, Count: 2, Names: []string{"a", "b"}})
	if err != nil {
		log.Fatal(err)
	}
	commit, err := primary.Enqueue(context.Background(), syncrep.Flush, 42)
	if err != nil {
		log.Fatal(err)
	}
	defer commit.Cancel()

	fmt.Println(inspect.Of(primary).Verdict)
	// Output: 1 waiter on the primary, which has 0 synchronous standbys of the 2 that ANY 2 (a, b) needs.
}

func ExampleRead() {
	report, err := inspect.Read("/run/mydb/live")
	if err != nil {
		log.Fatal(err)
	}
	for _, verdict := range report.Verdicts {
		fmt.Println(verdict)
	}
}
