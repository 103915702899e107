//go:build !linux

package main

import (
	"fmt"
	"os"
	"runtime"
)

func main() {
	fmt.Fprintln(os.Stderr, "wakebench: needs Linux; this is", runtime.GOOS)
	os.Exit(1)
}
