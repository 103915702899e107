// Package outfile writes a command's output so that a failure loses neither an
// older file of that name nor the output.
package outfile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// IsStdout reports whether path is one of the two that stand for standard output.
func IsStdout(path string) bool { return path == "" || path == "-" }

// Save writes data to the file at path, or to standard output.
// If it cannot write the file, it leaves an older one as it was, writes data to
// standard output, and returns an error that says so.
func Save(path string, data []byte) error {
	if IsStdout(path) {
		_, err := os.Stdout.Write(data)
		return err
	}
	err := Write(path, data)
	if err == nil {
		return nil
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno // the draft's name would only confuse
	}
	err = fmt.Errorf("%q cannot be written: %w", path, err)
	if leadsToStdout(path) {
		return err
	}
	if _, stdoutErr := os.Stdout.Write(data); stdoutErr != nil {
		return errors.Join(err, stdoutErr)
	}
	return fmt.Errorf("%w; the output went to standard output instead", err)
}

func leadsToStdout(path string) bool {
	named, err := os.Stat(path)
	stdout, stdoutErr := os.Stdout.Stat()
	return err == nil && stdoutErr == nil && os.SameFile(named, stdout)
}

// Write is [Save] for a file, with no fallback.
func Write(path string, data []byte) (err error) {
	// Opening it first refuses a read-only file, which a rename would not.
	old, err := os.OpenFile(path, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return replace(path, nil, data)
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, old.Close()) }()
	info, err := old.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		_, err = old.Write(data)
		return err
	}
	err = replace(path, old, data)
	// EROFS and EBUSY come of a file that is mounted on its own, as in a container.
	for _, obstacle := range []error{errIrreplaceable, fs.ErrPermission, syscall.EROFS, syscall.EBUSY} {
		if errors.Is(err, obstacle) {
			return overwrite(old, info.Size(), data)
		}
	}
	return err
}

// errIrreplaceable means that a new file could not pass for the old one.
var errIrreplaceable = errors.New("no other file can take its place")

// replace renames a finished draft to path. old is nil if nothing is there.
func replace(path string, old *os.File, data []byte) (err error) {
	if path, err = followLinks(path); err != nil {
		return err
	}
	mode := fs.FileMode(0o666)
	if old != nil {
		mode = 0o600 // until it has the old file's
	}
	name := filepath.Join(filepath.Dir(path), ".wakebench-"+rand.Text())
	draft, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = draft.Close()
			_ = os.Remove(name)
		}
	}()
	if old != nil && !imitate(draft, old) {
		return errIrreplaceable
	}
	if _, err := draft.Write(data); err != nil {
		return err
	}
	// Some file systems find out only now that they are full.
	if err := errors.Join(draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(name, path)
}

// followLinks returns the name that path leads to, which need not exist.
func followLinks(path string) (string, error) {
	const maxLinks = 40 // as in Linux
	for range maxLinks + 1 {
		dir, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(dir + ".")
		if err != nil {
			return "", err
		}
		if strings.HasPrefix(dir, "/proc/") {
			return "", errIrreplaceable // /dev/stdout and /dev/fd/N mean an open file, not its name
		}
		path = filepath.Join(dir, name)
		target, err := os.Readlink(path)
		if err != nil {
			return path, nil
		}
		if path = target; !filepath.IsAbs(target) {
			path = dir + string(filepath.Separator) + target // Join would take ".." before links
		}
	}
	return "", syscall.ELOOP
}

// overwrite writes the end of data first, so it has all the room that it needs
// before it changes an old byte.
func overwrite(file *os.File, oldSize int64, data []byte) error {
	size := int64(len(data))
	end := max(min(oldSize, size-1), 0) // the last byte at least, to try ulimit -f
	if err := writeAndSync(file, data[end:], end); err != nil {
		return errors.Join(err, file.Truncate(oldSize))
	}
	if err := writeAndSync(file, data[:end], 0); err != nil {
		return err
	}
	return file.Truncate(size)
}

func writeAndSync(file *os.File, data []byte, offset int64) error {
	if _, err := file.WriteAt(data, offset); err != nil {
		return err
	}
	return file.Sync()
}
