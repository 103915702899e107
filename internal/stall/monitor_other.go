//go:build !linux

package stall

func wakeMonitor() {}
