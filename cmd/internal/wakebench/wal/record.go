//go:build linux

package wal

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// RecordSize is the length of every record, and divides every record's position.
const RecordSize = 64

const checksumAt = RecordSize - crc32.Size

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A Record is one commit. In the log it is its position and these fields,
// little-endian, then zeroes, then a CRC-32C of all that.
type Record struct {
	Transaction uint64
	// Sequence counts the client's commits, from 1.
	Sequence uint64
	Client   uint64
}

// Encode writes the record that starts at pos into dst.
func (r Record) Encode(dst *[RecordSize]byte, pos uint64) {
	*dst = [RecordSize]byte{}
	binary.LittleEndian.PutUint64(dst[0:], pos)
	binary.LittleEndian.PutUint64(dst[8:], r.Transaction)
	binary.LittleEndian.PutUint64(dst[16:], r.Sequence)
	binary.LittleEndian.PutUint64(dst[24:], r.Client)
	binary.LittleEndian.PutUint32(dst[checksumAt:], crc32.Checksum(dst[:checksumAt], castagnoli))
}

// Decode fails unless src is a whole record that was written at pos.
func Decode(src *[RecordSize]byte, pos uint64) (Record, error) {
	if crc32.Checksum(src[:checksumAt], castagnoli) != binary.LittleEndian.Uint32(src[checksumAt:]) {
		return Record{}, fmt.Errorf("the record at %#x has a wrong checksum", pos)
	}
	if written := binary.LittleEndian.Uint64(src[0:]); written != pos {
		return Record{}, fmt.Errorf("the record at %#x was written at %#x", pos, written)
	}
	return Record{
		Transaction: binary.LittleEndian.Uint64(src[8:]),
		Sequence:    binary.LittleEndian.Uint64(src[16:]),
		Client:      binary.LittleEndian.Uint64(src[24:]),
	}, nil
}
