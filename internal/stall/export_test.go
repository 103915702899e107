package stall

// Disarm stops the timer, and reports whether Bound has set it since the last Disarm.
func (l *Limit) Disarm() bool {
	if l.pending != nil {
		l.pending.Stop()
	}
	return l.due.Swap(0) != 0
}
