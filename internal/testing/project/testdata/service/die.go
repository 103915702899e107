//go:build pausepoints

package main

import (
	"os"
	"strconv"
	"syscall"

	"github.com/wakeup/wakeup/internal/pause"
)

func init() {
	spared, _ := strconv.Atoi(os.Getenv("WAKEUP_DIE_AFTER"))
	pause.Hook(func(point string) {
		if point != os.Getenv("WAKEUP_DIE_AT") {
			return
		}
		if spared--; spared < 0 {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
	})
}
