// Package idle measures the CPU that attached processes use while all their
// waiters sleep. It needs Linux.
package idle
