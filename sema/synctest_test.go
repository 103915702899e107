package sema_test

import (
	"testing"
	"testing/synctest"

	"github.com/wakeup/wakeup/sema"
)

func TestSemaphoresWorkInSuccessiveSynctestBubbles(t *testing.T) {
	for range 10 {
		synctest.Test(t, func(t *testing.T) {
			var s sema.Semaphore
			done := make(chan error)
			go func() { done <- s.Wait(t.Context()) }()
			synctest.Wait()
			if err := s.Post(); err != nil {
				t.Fatal(err)
			}
			if err := <-done; err != nil {
				t.Fatal(err)
			}
		})
	}
}
