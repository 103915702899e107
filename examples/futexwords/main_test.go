//go:build linux

package main

import (
	"testing"

	"github.com/wakeup/wakeup/examples/internal/programtest"
	"github.com/wakeup/wakeup/internal/testing/testenv"
)

func TestMain(m *testing.M) { programtest.Main(m, main) }

// The program ends only if every wake reaches its waiter.
func TestEveryWaiterWakes(t *testing.T) {
	for backend, want := range map[string]string{
		"futex": "5000 wakes in 5000 system calls, through futex\n",
		"auto":  "5000 wakes in 50 system calls, through io_uring\n",
	} {
		t.Run(backend, func(t *testing.T) {
			if backend == "auto" {
				testenv.Ring(t)
			}
			t.Setenv("WAKEUP_BACKEND", backend)
			if got := programtest.Start(t).Exits(0).Stdout.String(); got != want {
				t.Errorf("printed %q, want %q", got, want)
			}
		})
	}
}
