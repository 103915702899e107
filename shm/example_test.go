//go:build linux

package shm_test

import (
	"fmt"
	"log"
	"os"

	"github.com/wakeup/wakeup/shm"
)

func Example() {
	name := fmt.Sprint("wakeup-example-", os.Getpid())
	writer, err := shm.Create(name, shm.Config{Size: 4096})
	if err != nil {
		log.Fatal(err)
	}
	defer writer.Close()
	greeting, err := writer.Region("greeting", 5)
	if err != nil {
		log.Fatal(err)
	}
	copy(greeting, "hello")

	// Usually in another process.
	reader, err := shm.Open(name)
	if err != nil {
		log.Fatal(err)
	}
	defer reader.Close()
	seen, err := reader.Region("greeting", 5)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s from one of %d\n", seen, len(reader.Peers()))

	if err := writer.Remove(); err != nil {
		log.Fatal(err)
	}
	// Output: hello from one of 2
}
