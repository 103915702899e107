//go:build linux

package main

// The standby stands for another machine, so it does not use the segment. It tells the sender where
// its copy of the log ends, in 8 bytes: when they connect, and after each sync. The sender sends
// the records from there on, one to a line.

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"syscall"

	"github.com/wakeup/wakeup/examples/internal/journal"
)

// standBy stores the log for one sender after another.
func standBy() error {
	lock, err := os.Create(standbyLock)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("another standby has %s: %w", standbyLock, err)
	}
	log, err := journal.Open(standbyFile)
	if err != nil {
		return err
	}
	defer log.Close()
	if err := os.Remove(socketFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	listener, err := net.Listen("unix", socketFile)
	if err != nil {
		return err
	}
	defer listener.Close()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		if err := receive(conn, log); err != nil {
			return err
		}
	}
}

// receive returns nil once the sender has gone.
func receive(conn net.Conn, log *journal.Journal) error {
	defer conn.Close()
	in := bufio.NewReader(conn)
	for binary.Write(conn, binary.BigEndian, log.End()) == nil {
		// One sync covers all that has arrived.
		var texts []string
		for len(texts) == 0 || in.Buffered() != 0 && len(texts) < journal.MaxBatch {
			line, err := in.ReadString('\n')
			if err != nil {
				return nil // the next sender starts from the log's end
			}
			texts = append(texts, line[:len(line)-1])
		}
		if err := appendToLog(log, texts); err != nil {
			return err
		}
	}
	return nil
}
