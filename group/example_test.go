package group_test

import (
	"bytes"
	"context"
	"fmt"
	"sync"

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
