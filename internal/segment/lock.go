package segment

import "os"

// The bytes of the file that are locked. Later layouts must keep their meaning, so
// that any release can tell whether anybody is attached.
const (
	nameByte         = 0                               // while its name is removed
	oldLivenessBytes = 1                               // one for each process of layout 1
	livenessBytes    = oldLivenessBytes + MaxProcesses // one for each process
	gateByte         = 1 << 16                         // see gate.go
)

func livenessByte(index int) int64 { return livenessBytes + int64(index) }

type lockKind int

const (
	unlocked lockKind = iota
	shared
	exclusive
)

// bytesAreUnlocked says no when it cannot tell: only a confirmed absence counts.
func bytesAreUnlocked(file *os.File, offset, n int64) bool {
	taken, err := findLock(file, exclusive, offset, n)
	return err == nil && taken < 0
}

func unlockBytes(file *os.File, offset, n int64) error {
	_, err := tryLockBytes(file, unlocked, offset, n)
	return err
}

// closeLocked drops file's locks before it closes it. A child that is between fork
// and exec would keep them otherwise. The name's is for its taker to drop.
func closeLocked(file *os.File) {
	const toTheEnd = 0
	_ = unlockBytes(file, nameByte+1, toTheEnd) // closing drops them too
	file.Close()                                // nothing is buffered
}
