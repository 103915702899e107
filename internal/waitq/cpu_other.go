//go:build !amd64 && !arm64

package waitq

func fetch(uintptr, int) {}

func relax() {}
