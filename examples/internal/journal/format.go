//go:build linux

// Package journal is the append-only log that three of the examples write.
//
// A file is a header and then records, with no padding:
//
//	header  the 7 bytes "wakelog"
//	        the version, 1 byte: 1
//	record  CRC-32C of the next two fields, 4 bytes, little-endian
//	        length, 1 byte
//	        that many bytes of text
//
// The log ends before the first record that is cut short or fails its checksum.
// Each batch is synced before the next is written, so a crash can spoil only the
// last. If what follows the end could be one batch, it is a torn tail, and a
// writer cuts it off. If it is longer, the file is damaged, and is left alone.
package journal

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"strings"
)

const (
	// MaxText is the longest text of a record, in bytes.
	MaxText = 255
	// MaxBatch is the most records that one Append takes.
	MaxBatch = 256
)

const (
	magic  = "wakelog"
	header = magic + "\x01"

	checksumSize  = 4
	maxRecordSize = checksumSize + 1 + MaxText
	maxTornTail   = MaxBatch * maxRecordSize
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A Record holds no pointers, so it can pass through shared memory.
type Record struct {
	length uint8
	text   [MaxText]byte
}

// NewRecord returns the record that holds text.
func NewRecord(text string) (r Record, err error) {
	if len(text) > MaxText {
		return r, fmt.Errorf("a record of %d bytes is over the limit of %d", len(text), MaxText)
	}
	r.length = uint8(copy(r.text[:], text))
	return r, nil
}

func (r *Record) appendTo(buf []byte) []byte {
	start := len(buf)
	buf = append(append(buf, 0, 0, 0, 0, r.length), r.text[:r.length]...)
	binary.LittleEndian.PutUint32(buf[start:], crc32.Checksum(buf[start+checksumSize:], castagnoli))
	return buf
}

// decode returns the text and size of the record that buf starts with. The size
// is zero if there is no whole record.
func decode(buf []byte) (text []byte, size int) {
	if len(buf) <= checksumSize {
		return nil, 0
	}
	size = checksumSize + 1 + int(buf[checksumSize])
	if len(buf) < size || crc32.Checksum(buf[checksumSize:size], castagnoli) != binary.LittleEndian.Uint32(buf) {
		return nil, 0
	}
	return buf[checksumSize+1 : size], size
}

// Read calls visit for each record of the log at path, in order.
func Read(path string, visit func(text string)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if whole, err := checkHeader(file); !whole {
		return err
	}
	_, err = scan(file, int64(len(header)), visit)
	return err
}

// ReadRange is Read for the records between two results of [Journal.End]. A from
// of zero stands for the first record.
func ReadRange(path string, from, to int64, visit func(text string)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	from = max(from, int64(len(header)))
	end, err := scanTo(file, from, to, visit)
	if err == nil && end != to {
		err = fmt.Errorf("%s does not hold whole records from byte %d to byte %d", path, from, to)
	}
	return err
}

// checkHeader reports whether file has a whole header. The start of one is not
// an error: it is an empty log, whose creation was cut short.
func checkHeader(file *os.File) (whole bool, err error) {
	var buf [len(header)]byte
	n, err := file.ReadAt(buf[:], 0)
	switch got := string(buf[:n]); {
	case err != nil && !errors.Is(err, io.EOF):
		return false, err
	case strings.HasPrefix(header, got):
		return got == header, nil
	case strings.HasPrefix(got, magic):
		return false, fmt.Errorf("%s has version %d; this program reads version %d", file.Name(), got[len(magic)], header[len(magic)])
	}
	return false, fmt.Errorf("%s is not a log", file.Name())
}

// scan visits the records from offset on, and returns where they end.
func scan(file *os.File, offset int64, visit func(text string)) (end int64, err error) {
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	if end, err = scanTo(file, offset, info.Size(), visit); err == nil && info.Size()-end > maxTornTail {
		return 0, fmt.Errorf("%s is damaged at byte %d", file.Name(), end)
	}
	return end, err
}

// scanTo is scan for the bytes before limit, whatever follows the last whole record.
func scanTo(file *os.File, offset, limit int64, visit func(text string)) (end int64, err error) {
	length := max(limit-offset, 0)
	reader := bufio.NewReaderSize(io.NewSectionReader(file, offset, length), int(min(length+maxRecordSize, 1<<16)))
	for {
		buf, err := reader.Peek(maxRecordSize)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		text, size := decode(buf)
		if size == 0 {
			return offset, nil
		}
		visit(string(text))
		_, _ = reader.Discard(size) // already buffered
		offset += int64(size)
	}
}
