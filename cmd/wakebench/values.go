//go:build linux

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/outfile"
)

// checkListen allows only loopback, because standbys are not authenticated.
func checkListen(addr string) error {
	if addr == "" {
		return nil
	}
	host, _, err := net.SplitHostPort(addr)
	if err != nil {
		return fmt.Errorf("--listen: %w: use HOST:PORT, such as 127.0.0.1:5433", err)
	}
	if ip, err := netip.ParseAddr(host); host != "localhost" && (err != nil || !ip.IsLoopback()) {
		return fmt.Errorf("--listen %q is not loopback, and standbys are not authenticated: use 127.0.0.1, [::1] or localhost", addr)
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	return listener.Close()
}

func checkWAL(dir string) error {
	if err := checkCanCreateIn(dir); err != nil {
		return fmt.Errorf("--wal %q is not a writable directory: %w", dir, err)
	}
	return nil
}

// checkOut leaves the file alone, so that older results outlive a command that
// produces none.
func checkOut(path string) error {
	if outfile.IsStdout(path) {
		return nil
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = checkCanCreateIn(filepath.Dir(path))
	case err != nil:
		err = errors.Unwrap(err)
	case info.IsDir():
		err = unix.EISDIR
	default:
		err = unix.Access(path, unix.W_OK)
	}
	if err != nil {
		return fmt.Errorf("--out %q cannot be written: %w", path, err)
	}
	return nil
}

func checkCanCreateIn(dir string) error {
	file, err := wakebench.CreateUnnamed(dir)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err // the trial file's name would only confuse
	}
	if err != nil {
		return err
	}
	return file.Close()
}
