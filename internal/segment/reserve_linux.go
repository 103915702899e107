package segment

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/hook"
)

const (
	statBlock    = 512       // the unit of Stat_t.Blocks
	reservePiece = 256 << 10 // small enough to finish between two signals
)

// reserve allocates the first size bytes of file, of which it need not look at those below from, or gives
// back what it added to the end. Nobody else may be growing the file.
func reserve(file *os.File, from, size int64) error {
	if hook.Kernel() != nil { // the explorer makes a segment for each schedule, and touches little of it
		return file.Truncate(size)
	}
	var before unix.Stat_t
	var system unix.Statfs_t
	err := control(file, func(fd uintptr) error {
		return errors.Join(unix.Fstat(int(fd), &before), unix.Fstatfs(int(fd), &system))
	})
	if err != nil {
		return err
	}
	if err := checkSpace(&system, size-before.Blocks*statBlock); err != nil {
		return err
	}
	return control(file, func(fd uintptr) error {
		err := allocate(int(fd), from, size)
		if err != nil && size > before.Size && unix.Ftruncate(int(fd), before.Size) != nil {
			// It is sealed against shrinking.
			_ = unix.Fallocate(int(fd), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, before.Size, size-before.Size)
		}
		return err
	})
}

// checkSpace refuses what cannot fit. The kernel would find out by filling the
// file system, or by killing processes for their memory.
func checkSpace(system *unix.Statfs_t, wanted int64) error {
	if wanted <= 0 {
		return nil
	}
	// Bfree includes the blocks kept for root. A tmpfs without a limit counts none.
	if free := system.Bfree * uint64(system.Frsize); system.Blocks != 0 && uint64(wanted) > free {
		return fmt.Errorf("its file system has %d bytes free: %w", free, unix.ENOSPC)
	}
	if system.Type == unix.TMPFS_MAGIC { // as a memfd's is
		return checkMemory(wanted)
	}
	return nil
}

// allocate asks for everything first, which is fastest and meets RLIMIT_FSIZE at
// once. Older kernels undo a call on tmpfs that a signal interrupts, so after one
// it goes on in pieces.
func allocate(fd int, from, size int64) error {
	for done, piece := from, size; done < size; {
		switch err := unix.Fallocate(fd, 0, done, min(piece, size-done)); {
		case err == nil:
			done += piece
		case errors.Is(err, unix.EINTR):
			piece = reservePiece
		default:
			return err
		}
	}
	return nil
}
