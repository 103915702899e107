// Command app stands for somebody else's module that depends on this one.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/wakeup/wakeup/sema"
)

func main() {
	var s sema.Semaphore
	go func() {
		if err := s.Post(); err != nil {
			log.Fatal(err)
		}
	}()
	if err := s.Wait(context.Background()); err != nil {
		log.Fatal(err)
	}
	fmt.Println("woken")
}
