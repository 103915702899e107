// Package proc holds what the rigs that start processes share. It needs Linux.
package proc
