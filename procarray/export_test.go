package procarray

// Ending is the item of the array's group.
type Ending = ending

// HasListedWaiter reports whether the waitlist has anyone, unless the lock is busy.
func HasListedWaiter(a *Array) bool {
	c := a.view.Core
	if !c.lock.TryLock(exclusiveClass) {
		return false
	}
	defer c.unlock()
	return !c.waitlist.isEmpty()
}

// BusySlots counts the slots whose state must be kept.
func BusySlots(a *Array) (n int) {
	for index := range a.view.Core.members.Len() {
		if !a.view.Core.Idle(index) {
			n++
		}
	}
	return n
}
