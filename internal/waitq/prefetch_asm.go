//go:build amd64 || arm64

package waitq

// fetch hints that n cache lines from address are about to be written. n is at least 1.
func fetch(address uintptr, n int)
