//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// runParent holds what must outlast any child: the claim on the file, the port
// and the segment. So while a child is down, its work queues up for the next.
func runParent(ctx context.Context, opts options) error {
	listener, addr, err := listen(opts.addr)
	if err != nil {
		return err
	}
	defer listener.Close()
	claimed, err := claim(opts.db)
	if err != nil {
		return err
	}
	defer claimed.Close()
	// A file that no writer could use is better reported once, and now.
	db, err := openDB(opts.db)
	if err != nil {
		return err
	}
	if err := db.Close(); err != nil {
		return err
	}
	segment, err := createSegment(opts)
	if err != nil {
		return err
	}
	defer segment.Close()
	log.Printf("serving %s at http://%s", opts.db, addr)

	// The writer stops last, so that the workers can finish their requests.
	writerCtx, stopWriter := context.WithCancel(context.Background())
	grace := opts.timeout + time.Second
	var writer, workers sync.WaitGroup
	writer.Go(func() { supervise(writerCtx, "writer", writerRole, grace, segment) })
	for i := range opts.workers {
		workers.Go(func() { supervise(ctx, fmt.Sprint("worker ", i), workerRole, grace, segment, listener) })
	}
	workers.Wait()
	stopWriter()
	writer.Wait()
	return nil
}

// claim keeps other servers off the file. bbolt's own lock, a flock, which does
// not conflict with this one, lapses between one writer and the next.
func claim(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		file.Close()
		if errors.Is(err, unix.EAGAIN) {
			err = errors.New("another server is using it")
		}
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	// Whether or not this call made the file: an earlier one may have died here.
	if err := syncDirectoryOf(path); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// syncDirectoryOf makes a file's name as durable as its contents.
func syncDirectoryOf(path string) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// listen returns a listening socket for the workers to inherit.
func listen(addr string) (*os.File, net.Addr, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	raw, err := listener.(*net.TCPListener).SyscallConn()
	if err != nil {
		return nil, nil, err
	}
	// Not TCPListener.File: each exec with that makes the socket blocking for all
	// who share it, and a worker that blocks in accept cannot shut down.
	var fd int
	if failed := raw.Control(func(s uintptr) { fd, err = unix.FcntlInt(s, unix.F_DUPFD_CLOEXEC, 0) }); failed != nil || err != nil {
		return nil, nil, errors.Join(failed, err)
	}
	return os.NewFile(uintptr(fd), "listener"), listener.Addr(), nil
}
