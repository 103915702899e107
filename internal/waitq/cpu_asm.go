//go:build amd64 || arm64

package waitq

// fetch hints that n cache lines from address are about to be written. n is at least 1.
func fetch(address uintptr, n int)

// relax tells the processor that the caller is spinning, so that it favours its other thread.
func relax()
