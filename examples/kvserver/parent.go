//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/shm"
)

// runParent holds what must outlast any child: the claim on the file, the ports
// and the segment. So while a child is down, its work queues up for the next.
func runParent(ctx context.Context, opts options) error {
	restart := make(chan os.Signal, 1)
	signal.Notify(restart, syscall.SIGHUP)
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
	raftListener, err := prepareNode(opts)
	if err != nil {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(claimed.Fd()), &stat); err != nil {
		return err
	}
	opts.segment = fmt.Sprintf("/dev/shm/kvserver-%d-%d", stat.Dev, stat.Ino)
	_ = shm.Remove(opts.segment) // the children of a killed server may still be in it
	requests, err := pipeline.OpenFile(opts.segment, pipelineConfig(opts))
	if err != nil {
		return err
	}
	defer func() { _, _ = shm.Remove(opts.segment), requests.Close() }()
	log.Print("segment: ", opts.segment)

	// The writers start first, so they know every request of a new worker. They stop
	// last, when they have finished even what a killed worker left.
	writers, workers := newChildren(2, writerRole, raftListener), newChildren(opts.workers, workerRole, listener)
	defer func() {
		stopAll(workers)
		ctx, cancel := context.WithTimeout(context.Background(), opts.timeout)
		defer cancel()
		_ = requests.Drain(ctx) // no caller is left to tell
		stopAll(writers)
	}()
	if err := replaceAll(ctx, opts, append(writers, workers...)); err != nil {
		return err
	}
	log.Printf("serving %s at http://%s", opts.db, addr)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-restart:
			opts.generation++
			if err := replaceAll(ctx, opts, append(writers, workers...)); err != nil {
				log.Print("restart abandoned: ", err)
			} else {
				log.Print("restart complete")
			}
		}
	}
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

// listen returns a listening socket for children to inherit.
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
