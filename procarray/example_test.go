package procarray_test

import (
	"context"
	"fmt"
	"log"

	"github.com/wakeup/wakeup/procarray"
)

// A snapshot keeps its view of a transaction that commits later.
func Example() {
	ctx := context.Background()
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	array, err := procarray.New(procarray.Config{})
	check(err)
	writer, err := array.Join(ctx)
	check(err)
	defer writer.Leave()
	reader, err := array.Join(ctx)
	check(err)
	defer reader.Leave()

	id, err := writer.ID(ctx)
	check(err)
	var before, after procarray.Snapshot
	check(reader.Snapshot(ctx, &before))
	check(writer.Commit(ctx))
	check(reader.Snapshot(ctx, &after))

	fmt.Println(before.Visible(id), after.Visible(id))
	// Output: false true
}
