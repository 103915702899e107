package procarray_test

import (
	"context"
	"fmt"
	"log"

	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

// A transaction whose process has gone stays running until a survivor has settled its fate.
func ExampleConfig_resolve() {
	const slots = 8
	ctx := context.Background()
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	open := func(seg *shm.Segment) *procarray.Array {
		set, err := sema.OpenSet(seg, "slots", sema.SetConfig{Slots: slots})
		check(err)
		array, err := procarray.Open(set, "array", procarray.Config{
			Resolve: func(_ context.Context, id procarray.ID) error {
				fmt.Println("looking for the commit record of", id)
				return nil
			},
		})
		check(err)
		return array
	}
	survivor, err := shm.CreateAnonymous(sema.SetSize(slots) + procarray.Size(slots))
	check(err)
	defer survivor.Close()
	file, err := survivor.File()
	check(err)
	defer file.Close()

	other, err := shm.Inherit(file) // this stands for another process
	check(err)
	member, err := open(other).Join(ctx)
	check(err)
	id, err := member.ID(ctx)
	check(err)
	check(other.Close())

	array := open(survivor)
	survivor.Recover() // which waits for Resolve
	fmt.Println(array.InProgress(ctx, id))
	// Output:
	// looking for the commit record of 1
	// false <nil>
}
