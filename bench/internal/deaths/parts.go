//go:build linux

package deaths

import (
	"bufio"
	"fmt"
	"os"
	"syscall"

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
	groupUser = register("group", openGroupLead)
	arrayUser = register("array", openArrayLock)
	flockUser = register("flock", openFileLock)
	// A cProgram keeps nothing of Go: it becomes the program that its arguments name.
	cProgram = child.Register("deaths: C", func() { exitOn(syscall.Exec(os.Args[1], os.Args[1:], nil)) })
)

func register(name string, open func(place string) (lock, error)) child.Role {
	return child.Register("deaths: "+name, func() {
		l, err := open(os.Args[2])
		exitOn(err)
		if part(os.Args[1]) == holder {
			exitOn(l.hold(func() { serve(l) }))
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
		exitOn(err)
		fmt.Println(through)
	}
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintf(os.Stderr, "deaths %q: %v\n", os.Args[1:], err)
		os.Exit(1)
	}
}
