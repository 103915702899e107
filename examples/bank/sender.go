//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/wakeup/wakeup/examples/internal/journal"
	"github.com/wakeup/wakeup/syncrep"
)

const redialInterval = 10 * time.Millisecond

var errDisconnected = errors.New("the standby is not connected")

// send streams the log to the standby, and reports what that confirms. While there is no standby, commits wait.
func (b *bank) send(ctx context.Context) error {
	for ; ; time.Sleep(redialInterval) {
		if err := b.stream(ctx); !errors.Is(err, errDisconnected) {
			return err
		}
	}
}

func (b *bank) stream(ctx context.Context) error {
	conn, err := net.Dial("unix", socketFile)
	if err != nil {
		return errDisconnected
	}
	defer conn.Close()
	var stored syncrep.Position
	if binary.Read(conn, binary.BigEndian, &stored) != nil {
		return errDisconnected
	}
	// Only what is durable here is sent, so the standby can be ahead only if this log was lost.
	if flushed := b.flushed.Position(); stored > flushed {
		return fmt.Errorf("%s has %d bytes and %s only %d; to recover from the standby, stop the bank and copy its log", standbyFile, stored, logFile, flushed)
	}
	ctx, fail := context.WithCancelCause(ctx)
	context.AfterFunc(ctx, func() { conn.Close() })
	var halves sync.WaitGroup
	halves.Go(func() { fail(b.sendRecords(ctx, conn, stored)) })
	halves.Go(func() { fail(b.reportReplies(ctx, conn, stored)) })
	halves.Wait()
	return context.Cause(ctx)
}

func (b *bank) sendRecords(ctx context.Context, conn net.Conn, sent syncrep.Position) error {
	out := bufio.NewWriter(conn)
	for {
		if err := b.flushed.Wait(ctx, sent+1); err != nil {
			return err
		}
		end := b.flushed.Position()
		if err := journal.ReadRange(b.logPath, int64(sent), int64(end), func(text string) { fmt.Fprintln(out, text) }); err != nil {
			return err
		}
		if out.Flush() != nil {
			return errDisconnected
		}
		sent = end
	}
}

func (b *bank) reportReplies(ctx context.Context, conn net.Conn, stored syncrep.Position) error {
	standby, err := b.primary.Connect(ctx, standbyName)
	if err != nil {
		return err
	}
	defer standby.Close()
	standby.CaughtUp() // commits have no other standby to wait for meanwhile
	for {
		if err := standby.Report(ctx, syncrep.Reply{Write: stored, Flush: stored}); err != nil {
			return err
		}
		if binary.Read(conn, binary.BigEndian, &stored) != nil {
			return errDisconnected
		}
	}
}
