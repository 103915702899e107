// Service is a program written for the first release. It attaches to a segment in
// the way that its arguments say, uses every primitive, prints what it found in
// its own region and semaphore, and stays until its input ends.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
)

const slots, ownSize = 50_000, 1 << 20

func main() {
	how, path, ctx := os.Args[1], os.Args[2], context.Background()
	cfg := shm.Config{Size: ownSize + sema.SemaphoreSize + sema.SetSize(slots) + cond.Size(slots) + group.Size[int](slots) +
		procarray.Size(slots) + syncrep.QueueSize(slots) + syncrep.PrimarySize(slots)}
	attach := shm.OpenOrCreate
	if how == "Create" {
		attach = func(path string, cfg shm.Config) (*shm.Segment, error) {
			if seg, err := shm.Create(path, cfg); !errors.Is(err, fs.ErrExist) {
				return seg, err
			}
			return shm.Open(path)
		}
	}
	seg, err := attach(path, cfg)
	if errors.Is(err, shm.ErrVersion) {
		fmt.Println("ErrVersion:", err)
		return
	}
	defer must(seg, err).Close()

	set := must(sema.OpenSet(seg, "set", sema.SetConfig{Slots: slots}))
	own := must(seg.Region("own", ownSize))
	tokens := must(sema.OpenSemaphore(seg, "tokens"))
	must(cond.Open(set, "registry")).Broadcast()
	check(must(group.Open(set, "group", group.Config[int]{Run: func([]int) error { return nil }})).Submit(ctx, 1))
	must(must(must(procarray.Open(set, "array", procarray.Config{})).Join(ctx)).ID(ctx))
	check(must(syncrep.OpenQueue(set, "queue")).Advance(1))
	check(must(syncrep.OpenPrimary(ctx, set, "primary", syncrep.Config{})).Wait(ctx, syncrep.Flush, 1))

	// Each start adds one to every byte, and leaves one more token.
	starts, found := own[0], 0
	for i := range own {
		if own[i] != starts {
			log.Fatalf("byte %d is %d after %d starts", i, own[i], starts)
		}
		own[i]++
	}
	for tokens.TryWait() {
		found++
	}
	check(tokens.PostN(found + 1))
	fmt.Printf("%d starts, %d tokens\n", starts, found)
	must(io.Copy(io.Discard, os.Stdin))
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
