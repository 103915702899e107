package lwlock

// Poll is for the park.RepairPolicy of the protocol that has the lock.
func (l *Lock) Poll() { l.NoteHolds() }
