//go:build linux

// Futexwords uses package wake alone, under futex words that belong to other
// code. The waiters do not change. The leader's loop of FUTEX_WAKE calls becomes
// a loop of Add and one Flush.
//
//	futexwords
//	WAKEUP_BACKEND=futex futexwords
package main

import (
	"fmt"
	"log"
	"sync"

	"github.com/wakeup/wakeup/futex"
	"github.com/wakeup/wakeup/wake"
)

const (
	waiters = 100
	rounds  = 50
)

func main() {
	log.SetFlags(0)
	backend, err := wake.New(wake.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer backend.Close()

	latches := make([]latch, waiters)
	var arrivals sync.WaitGroup
	arrivals.Add(waiters)
	var finished sync.WaitGroup
	for i := range latches {
		finished.Go(func() {
			for range rounds {
				latches[i].word.Store(shut)
				arrivals.Done()
				latches[i].wait()
			}
		})
	}

	var batch wake.Batch // reused, so that later rounds allocate nothing
	for range rounds {
		arrivals.Wait()
		arrivals.Add(waiters)
		for i := range latches {
			// Change the word first, or a waiter could wake, find it shut and
			// sleep for good. Words that other processes map take futex.Shared.
			latches[i].word.Store(open)
			batch.Add(&latches[i].word, 1, futex.Private)
		}
		if _, err := backend.Flush(&batch); err != nil {
			log.Fatal(err)
		}
	}
	finished.Wait()

	stats, status := backend.Stats(), backend.Status()
	fmt.Printf("%d wakes in %d system calls, through %v\n",
		stats.RingWakes+stats.FutexWakes, stats.RingCalls+stats.FutexCalls, status.Kind)
	if status.Err != nil {
		fmt.Println("fell back:", status.Err)
	}
}
