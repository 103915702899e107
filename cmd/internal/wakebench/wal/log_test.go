//go:build linux

package wal

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/wakeup/wakeup/internal/table"
)

const tinyRing = 8 * RecordSize

func tinyLog() *Log { return Open(make([]byte, table.SizeOf[header]()+tinyRing)) }

func TestLogWrapsAndMatchesItsFile(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	log := tinyLog()
	var all []byte
	for n := range uint64(10) {
		records := []Record{{n, 1, 7}, {n, 2, 8}, {n, 3, 9}}
		start := log.Append(records)
		if log.Flushed() != start {
			t.Fatal("records were readable before their flush")
		}
		if err := log.Flush(&Disk{file}); err != nil {
			t.Fatal(err)
		}
		got := make([]byte, log.Flushed()-start)
		if err := log.Read(got, start); err != nil {
			t.Fatal(err)
		}
		for i, want := range records {
			if r, err := Decode((*[RecordSize]byte)(got[i*RecordSize:]), start+uint64(i*RecordSize)); r != want || err != nil {
				t.Fatalf("read %v, %v; want %v", r, err, want)
			}
		}
		all = append(all, got...)
	}
	if stored, err := os.ReadFile(file.Name()); err != nil || !bytes.Equal(stored, all) {
		t.Errorf("the file differs from the log: %v", err)
	}
}

func TestOverwrittenBytesAreNeverRead(t *testing.T) {
	log := tinyLog()
	if log.Read(nil, Origin-1) == nil {
		t.Error("read from before the origin")
	}
	log.Append(make([]Record, tinyRing/RecordSize))
	if err := log.Flush(nil); err != nil {
		t.Fatal(err)
	}
	if err := log.Read(make([]byte, tinyRing), Origin); err != nil {
		t.Error(err)
	}
	log.Append(make([]Record, 1))
	if log.Read(make([]byte, 1), Origin) == nil {
		t.Error("read what an unflushed record has overwritten")
	}
}

func TestResumeSkipsOnlyWhatIsNearlyLost(t *testing.T) {
	log := tinyLog()
	if got := log.Resume(0); got != Origin {
		t.Errorf("a new standby starts at %#x", got)
	}
	const end = 2 * Origin
	log.SkipTo(end)
	for had, want := range map[uint64]uint64{end: end, end - 1: end - RecordSize, Origin: end - tinyRing/2} {
		if got := log.Resume(had); got != want {
			t.Errorf("Resume(%#x) = %#x, want %#x", had, got, want)
		}
	}
}

func TestDecodeRejectsDamagedAndMisplacedRecords(t *testing.T) {
	var encoded [RecordSize]byte
	Record{1, 2, 3}.Encode(&encoded, Origin)
	if _, err := Decode(&encoded, Origin+minRingSize); err == nil {
		t.Error("took a record from the ring's last lap")
	}
	for i := range encoded {
		damaged := encoded
		damaged[i] ^= 1
		if _, err := Decode(&damaged, Origin); err == nil {
			t.Errorf("missed damage to byte %d", i)
		}
	}
}
