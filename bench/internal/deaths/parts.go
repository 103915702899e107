//go:build linux

package deaths

import (
	"bufio"
	"fmt"
	"os"

	"github.com/wakeup/wakeup/cmd/bench/internal/proc"
	"github.com/wakeup/wakeup/internal/testing/child"
)

// A part is what a child does with the lock.
type part string

const (
	holder   part = "hold"
	survivor part = "wait"
	idler    part = "idle"
)

var (
	groupUser  = register("group", openGroupLead)
	arrayUser  = register("array", openArrayLock)
	writerUser = register("writer", openWriter)
	readerUser = register("reader", openReader)
	permitUser = register("permit", openPermit)
	sysvUser   = register("sysv", openSystemV)
	flockUser  = register("flock", openFileLock)
)

func register(name string, open func(place string) (lock, error)) child.Role {
	return child.Register("deaths: "+name, func() {
		l, err := open(os.Args[2])
		proc.ExitOn(err)
		if part(os.Args[1]) == holder {
			proc.ExitOn(l.hold(func() { serve(l) }))
		} else {
			serve(l)
		}
	})
}

// serve returns when the input ends. Only a survivor is sent any.
func serve(l lock) {
	fmt.Println("ready")
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
		fmt.Println("entering")
		through, err := l.pass()
		proc.ExitOn(err)
		fmt.Println(through)
	}
}
