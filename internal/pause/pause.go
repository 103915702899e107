// Package pause marks the steps of the real protocols, so that a test can
// stop a party between any two of them, run another, or kill the process.
// Without the pausepoints build tag the marks compile to nothing.
//
// A point is named "protocol.operation.step", after the step just taken. None
// may stand where a sync.Mutex is held that another party could wait for.
package pause
