package pipeline_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/wakeup/wakeup/pipeline"
)

var errEmpty = errors.New("nothing to shout")

func shout(batch pipeline.Batch) error {
	for i := range batch.Len() {
		if request := batch.Request(i); len(request) == 0 {
			batch.Fail(i, errEmpty)
		} else if err := batch.Reply(i, bytes.ToUpper(request)); err != nil {
			return err
		}
	}
	return nil // the place for one write and one fsync
}

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	p := pipeline.New(pipeline.Config{})
	go p.Serve(ctx, shout) //nolint:errcheck // it returns ctx.Err()

	client, err := p.Connect(pipeline.ClientConfig{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	for _, request := range []string{"hello", ""} {
		reply, err := client.Call(ctx, []byte(request), nil)
		fmt.Printf("%q %t\n", reply, errors.Is(err, errEmpty))
	}
	// Output:
	// "HELLO" false
	// "" true
}

func ExampleClient_Reap() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	p := pipeline.New(pipeline.Config{})
	go p.Serve(ctx, shout) //nolint:errcheck // it returns ctx.Err()

	client, err := p.Connect(pipeline.ClientConfig{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	words := []string{"one", "two", "three"}
	for i, word := range words {
		if err := client.Submit(ctx, uint64(i), []byte(word)); err != nil {
			log.Fatal(err)
		}
	}
	for left := len(words); left > 0; {
		completions, err := client.Reap(ctx)
		if err != nil {
			log.Fatal(err)
		}
		for _, c := range completions {
			fmt.Println(words[c.Tag], string(c.Reply), c.Err)
		}
		left -= len(completions)
	}
	// Output:
	// one ONE <nil>
	// two TWO <nil>
	// three THREE <nil>
}

func ExampleClient_ReapFunc() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	p := pipeline.New(pipeline.Config{})
	go p.Serve(ctx, shout) //nolint:errcheck // it returns ctx.Err()

	client, err := p.Connect(pipeline.ClientConfig{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	left, err := client.SubmitAll(ctx, []pipeline.Request{{Tag: 1, Data: []byte("one")}, {Tag: 2, Data: []byte("two")}})
	for err == nil && left > 0 {
		err = client.ReapFunc(ctx, func(completions []pipeline.Completion) {
			for _, c := range completions {
				fmt.Printf("%d %s\n", c.Tag, c.Reply) // which is good only in this function
			}
			left -= len(completions)
		})
	}
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// 1 ONE
	// 2 TWO
}

// The first leader applies a request, and is gone before it has replied.
func ExampleID() {
	ctx := context.Background()
	p := pipeline.New(pipeline.Config{})
	client, err := p.Connect(pipeline.ClientConfig{Retry: true})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	if err := client.Submit(ctx, 0, []byte("pay 10")); err != nil {
		log.Fatal(err)
	}

	balance, done := 100, map[int]pipeline.ID{} // both would be in one transaction
	for _, crashes := range []bool{true, false} {
		_ = p.Lead(ctx, func(l *pipeline.Leader) error {
			batch, err := l.Take(ctx)
			if err != nil {
				return err
			}
			if id := batch.ID(0); done[id.Index()] != id {
				balance, done[id.Index()] = balance-10, id
			}
			if crashes {
				return errors.New("crash")
			}
			return batch.Release(batch.Reply(0, fmt.Append(nil, balance)))
		})
	}
	completions, err := client.Reap(ctx)
	fmt.Println(string(completions[0].Reply), err)
	// Output: 90 <nil>
}
