//go:build pausepoints

package main

import (
	"os"
	"strconv"
	"syscall"

	"github.com/wakeup/wakeup/internal/hook"
)

func init() {
	spared, _ := strconv.Atoi(os.Getenv("WAKEUP_DIE_AFTER"))
	hook.OnPoint(func(point string) {
		if point != os.Getenv("WAKEUP_DIE_AT") {
			return
		}
		if spared--; spared < 0 {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
	})
}
