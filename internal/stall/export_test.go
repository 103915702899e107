package stall

// Disarm stops the timer, and reports whether Bound has set it since the last Disarm.
func Disarm() bool {
	timer().Stop()
	return due.Swap(0) != 0
}
