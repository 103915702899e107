// Package sysv is the little of System V semaphores that the peers need. It
// needs Linux, on an architecture that has semop(2) as a call of its own.
package sysv
