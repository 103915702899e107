// Package lines stands in for a server's clients: it turns each line of a
// stream into a concurrent request.
package lines

import (
	"bufio"
	"io"
	"sync"
)

// Serve calls handle for each line of r, on that many goroutines, and returns
// when r has ended and every call has returned.
func Serve(r io.Reader, goroutines int, handle func(line string)) error {
	requests := make(chan string)
	var handlers sync.WaitGroup
	for range goroutines {
		handlers.Go(func() {
			for line := range requests {
				handle(line)
			}
		})
	}
	scanner := bufio.NewScanner(r)
	for scanner.Scan() {
		requests <- scanner.Text()
	}
	close(requests)
	handlers.Wait()
	return scanner.Err()
}
