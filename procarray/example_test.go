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

// A writer that finds another's ID on a row waits for that transaction, and then asks its engine
// whether it committed.
func ExampleArray_Wait() {
	ctx := context.Background()
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	array, err := procarray.New(procarray.Config{})
	check(err)
	first, err := array.Join(ctx)
	check(err)
	id, err := first.ID(ctx)
	check(err)
	go func() {
		defer first.Leave()
		fmt.Println("the first updater commits")
		check(first.Commit(ctx))
	}()

	check(array.Wait(ctx, id))
	fmt.Println("the second goes on")
	// Output:
	// the first updater commits
	// the second goes on
}

// Between its statements, a READ COMMITTED transaction lets vacuum go on.
func ExampleProc_ReleaseSnapshot() {
	ctx := context.Background()
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	array, err := procarray.New(procarray.Config{})
	check(err)
	reader, err := array.Join(ctx)
	check(err)
	defer reader.Leave()
	writer, err := array.Join(ctx)
	check(err)
	defer writer.Leave()

	var snap procarray.Snapshot
	check(reader.Snapshot(ctx, &snap))
	_, err = writer.ID(ctx)
	check(err)
	check(writer.Commit(ctx))

	fmt.Println(array.OldestXmin(ctx))
	reader.ReleaseSnapshot()
	fmt.Println(array.OldestXmin(ctx))
	// Output:
	// 1 <nil>
	// 2 <nil>
}
