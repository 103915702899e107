//go:build linux

package main

// The book is a header, and then a row for each Index of an ID: that ID, and its ticket as a big-endian
// number. A row lies within one sector, so it is written whole or not at all. The last ticket that was
// issued is the highest in any row.

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/pipeline"
)

const (
	header  = "wakeup tickets, version 1      \n"
	rowSize = len(header)
)

type row struct {
	id     pipeline.ID
	ticket []byte
}

type book struct {
	file   *os.File
	rows   map[int]row
	last   uint64
	issued []row // since the last commit
}

func openBook(path string) (*book, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	b := &book{file: file, rows: map[int]row{}}
	if err := b.read(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	return b, nil
}

func (b *book) read() error {
	// This keeps out a server that was given another segment.
	if err := unix.Flock(int(b.file.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	data, err := io.ReadAll(b.file)
	switch {
	case err != nil:
		return err
	case len(data) == 0:
		return b.create()
	case len(data)%rowSize != 0 || !strings.HasPrefix(string(data[:rowSize]), header):
		return errors.New("not a book of tickets")
	}
	for stored := range slices.Chunk(data[rowSize:], rowSize) {
		if r := (row{pipeline.ID(stored), stored[len(pipeline.ID{}):]}); r.id != (pipeline.ID{}) {
			b.rows[r.id.Index()], b.last = r, max(b.last, binary.BigEndian.Uint64(r.ticket))
		}
	}
	return nil
}

func (b *book) create() error {
	dir, err := os.Open(filepath.Dir(b.file.Name()))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Sync(); err != nil {
		return err
	}
	_, err = b.file.WriteString(header)
	return err
}

func (b *book) issue(id pipeline.ID) {
	b.last++
	r := row{id, binary.BigEndian.AppendUint64(nil, b.last)}
	b.rows[id.Index()], b.issued = r, append(b.issued, r)
}

// commit syncs even if nothing was issued, since a retry's row may have been written and not synced. It
// exits on a failure, after which memory and file could differ: the next leader reads what is there.
func (b *book) commit() {
	for _, r := range b.issued {
		if _, err := b.file.WriteAt(slices.Concat(r.id[:], r.ticket), int64((1+r.id.Index())*rowSize)); err != nil {
			log.Fatal(err)
		}
	}
	if err := b.file.Sync(); err != nil {
		log.Fatal(err)
	}
	b.issued = b.issued[:0]
}

func (b *book) close() { b.file.Close() }
