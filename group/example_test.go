package group_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/wakeup/wakeup/group"
)

// Many goroutines append to one log, and each batch costs one write.
func Example() {
	var log bytes.Buffer // needs no lock, since batches never overlap
	commits := group.New(group.Config[[]byte]{
		Run: func(records [][]byte) error {
			_, err := log.Write(bytes.Join(records, nil)) // a file would be synced here
			return err
		},
	})

	var clients sync.WaitGroup
	for i := range 100 {
		clients.Go(func() {
			if err := commits.Submit(context.Background(), fmt.Appendf(nil, "commit %d\n", i)); err != nil {
				fmt.Println(err)
			}
		})
	}
	clients.Wait()
	fmt.Println(bytes.Count(log.Bytes(), []byte("\n")), "records")
	// Output: 100 records
}

// Each caller learns where its record went, and a bad record fails alone.
func ExampleGroup_Call() {
	type record struct {
		Text   string
		Offset int // the result
	}
	var log bytes.Buffer
	commits := group.New(group.Config[record]{
		RunEach: func(records []record, errs []error) error {
			for i, r := range records {
				if r.Text == "" {
					errs[i] = errors.New("empty record")
					continue
				}
				records[i].Offset = log.Len()
				log.WriteString(r.Text)
			}
			return nil // a failed sync would fail them all
		},
	})

	for _, text := range []string{"first", "", "second"} {
		if r, err := commits.Call(context.Background(), record{Text: text}); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(r.Text, "is at", r.Offset)
		}
	}
	// Output:
	// first is at 0
	// empty record
	// second is at 5
}

// With WaitOut a caller can reuse its buffer, even after its deadline has passed.
func ExampleConfig_waitOut() {
	var log bytes.Buffer
	commits := group.New(group.Config[[]byte]{
		WaitOut: true,
		Run: func(records [][]byte) error {
			_, err := log.Write(bytes.Join(records, nil))
			return err
		},
	})

	var buffer []byte
	for i := range 3 {
		buffer = fmt.Appendf(buffer[:0], "commit %d\n", i)
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		if err := commits.Submit(ctx, buffer); errors.Is(err, context.DeadlineExceeded) {
			fmt.Println("commit", i, "was not written, and never will be")
		}
		cancel()
	}
	fmt.Print(log.String())
	// Output:
	// commit 0
	// commit 1
	// commit 2
}
