//go:build pausepoints

package main

import (
	"os"
	"syscall"

	"github.com/wakeup/wakeup/internal/pause"
)

func init() {
	pause.Hook(func(point string) {
		if point == os.Getenv("WAKEUP_DIE_AT") {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
	})
}
