// Service is a program written for the first release. It attaches to a segment in
// the way that its arguments say, uses every primitive, prints what it found in
// its own regions and semaphore, and stays until its input ends.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
)

const slots, ownSize = 50_000, 1 << 20

// holds has it stay in a batch, and with its lock, for a kill to leave a repair owed.
var holds = os.Getenv("WAKEUP_HOLD") != ""

// crowd is how many registries come before its other primitives.
var crowd, _ = strconv.Atoi(os.Getenv("WAKEUP_CROWD"))

func main() {
	how, path, ctx := os.Args[1], os.Args[2], context.Background()
	cfg := shm.Config{Size: 2*ownSize + laterSize + sema.SemaphoreSize + sema.SetSize(slots) + cond.Size(slots) + group.Size[bool](slots) +
		procarray.Size(slots) + syncrep.QueueSize(slots) + syncrep.PrimarySize(slots)}
	if crowd != 0 {
		cfg.Size += sema.SetSize(1) + crowd*cond.Size(1)
	}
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
	defer must(seg, err).Close()

	own := [][]byte{must(seg.Region("before", ownSize))} // an upgrade moves this one up, and the other down
	set := must(sema.OpenSet(seg, "set", sema.SetConfig{Slots: slots}))
	own = append(own, must(seg.Region("after", ownSize)))
	if crowd != 0 {
		small := must(sema.OpenSet(seg, "small", sema.SetConfig{Slots: 1}))
		for i := range crowd {
			must(cond.Open(small, fmt.Sprint("crowd ", i)))
		}
	}
	repairs := 0
	repair := func() error { repairs++; return nil }
	tokens := must(sema.OpenSemaphore(seg, "tokens"))
	must(cond.Open(set, "registry")).Broadcast()
	hung := make(chan struct{})
	commits := must(group.Open(set, "group", group.Config[bool]{Repair: repair, Run: func(hang []bool) error {
		if hang[0] {
			close(hung)
			select {}
		}
		return nil
	}}))
	check(commits.Submit(ctx, false))
	if holds {
		go commits.Submit(ctx, true)
		<-hung
	}
	proc := must(must(procarray.Open(set, strings.Repeat("array", 30), procarray.Config{})).Join(ctx))
	id := must(proc.ID(ctx))
	check(proc.Commit(ctx))
	check(must(syncrep.OpenQueue(set, "queue")).Advance(1))
	check(must(syncrep.OpenPrimary(ctx, set, "primary", syncrep.Config{})).Wait(ctx, syncrep.Flush, 1))

	// Each start adds its own step to every byte, and leaves one more token.
	starts, found, pattern := own[0][0], 0, rand.New(rand.NewPCG(1, 2))
	for _, region := range own {
		for i := range region {
			step := byte(pattern.Uint32()) | 1
			if i == 0 {
				step = 1
			}
			if region[i] != starts*step {
				log.Fatalf("byte %d is %d after %d starts", i, region[i], starts)
			}
			region[i] += step
		}
	}
	useLater(seg, set, starts, repair)
	for tokens.TryWait() {
		found++
	}
	check(tokens.PostN(found + 1))
	fmt.Printf("%d starts, %d tokens, ID %d, %d repairs\n", starts, found, id, repairs)
	must(io.Copy(io.Discard, os.Stdin))
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if errors.Is(err, shm.ErrVersion) {
		fmt.Println("ErrVersion:", err)
		os.Exit(0)
	}
	if err != nil {
		log.Fatal(err)
	}
}
