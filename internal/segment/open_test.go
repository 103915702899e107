//go:build linux

package segment_test

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/wakeup/wakeup/shm"
)

func TestNameAndPathReachOneSegment(t *testing.T) {
	path := freshPath(t)
	_, err := shm.Open(path)
	wantErr(t, err, fs.ErrNotExist)
	seg := create(t, filepath.Base(path), small)
	_, err = shm.Create(path, small)
	wantErr(t, err, fs.ErrExist)
	other := must(shm.Open(path))
	defer other.Close()
	check(t, shm.Remove(path))
	must(seg.Region("r", 1))[0] = 7
	if got := must(other.Region("r", 1))[0]; got != 7 {
		t.Errorf("read %d, want 7", got)
	}
	wantErr(t, shm.Remove(path), fs.ErrNotExist)
}

func TestModeIs0600UnlessChosenWhateverTheUmask(t *testing.T) {
	for _, umask := range []int{0, 0o077} {
		old := syscall.Umask(umask)
		t.Cleanup(func() { syscall.Umask(old) })
		for mode, want := range map[fs.FileMode]fs.FileMode{0: 0o600, 0o660: 0o660} {
			path := freshPath(t)
			create(t, path, shm.Config{Size: 1, Mode: mode})
			if got := must(os.Stat(path)).Mode(); got != want {
				t.Errorf("mode %v under umask %o gave %v", mode, umask, got)
			}
		}
	}
}

func TestBadNamesAndConfigsAreRefused(t *testing.T) {
	for _, name := range []string{"", ".", "..", "a\x00b", filepath.Join(t.TempDir(), "absent", "x")} {
		if _, err := shm.OpenOrCreate(name, small); err == nil {
			t.Errorf("created %q", name)
		}
	}
	for _, cfg := range []shm.Config{{}, {Size: -1}, {Size: shm.MaxSize + 1}, {Size: 1, Mode: fs.ModeSetuid}} {
		if _, err := shm.Create(freshPath(t), cfg); err == nil {
			t.Errorf("created with %+v", cfg)
		}
	}
}

func TestAttachingToWhatIsNotAWholeSegmentNamesTheCause(t *testing.T) {
	model := freshPath(t)
	check(t, create(t, model, small).Close())
	whole := must(os.ReadFile(model))
	with := func(offset int, value uint64) []byte {
		contents := slices.Clone(whole)
		binary.NativeEndian.PutUint64(contents[offset:], value)
		return contents
	}
	const versionAt, sizeAt = 8, 16
	for _, c := range []struct {
		contents []byte
		err      error
		cause    string
	}{
		{nil, shm.ErrNotSegment, "empty"},
		{whole[:4], shm.ErrNotSegment, "truncated"},
		{whole[:len(whole)-1], shm.ErrNotSegment, "truncated"},
		{with(sizeAt, 1<<63), shm.ErrNotSegment, "truncated"},
		{with(versionAt, 0), shm.ErrNotSegment, "half-initialised"},
		{with(sizeAt, 0), shm.ErrNotSegment, "half-initialised"},
		{make([]byte, len(whole)), shm.ErrNotSegment, "foreign"},
		{[]byte("#!/bin/sh\n"), shm.ErrNotSegment, "foreign"},
		{with(versionAt, 999), shm.ErrVersion, "version 999"},
	} {
		t.Run(c.cause, func(t *testing.T) {
			path := freshPath(t)
			check(t, os.WriteFile(path, c.contents, 0o600))
			_, err := shm.OpenOrCreate(path, small)
			wantErr(t, err, c.err)
			if !strings.Contains(err.Error(), c.cause) {
				t.Errorf("%q does not say %q", err, c.cause)
			}
			if !bytes.Equal(must(os.ReadFile(path)), c.contents) {
				t.Error("the file was changed")
			}
			if c.cause == "foreign" {
				wantErr(t, shm.Remove(path), shm.ErrNotSegment)
			} else {
				check(t, shm.Remove(path))
			}
		})
	}
}

func TestPipesAndLinksAreRefused(t *testing.T) {
	pipe, link, target := freshPath(t), freshPath(t), freshPath(t)
	check(t, syscall.Mkfifo(pipe, 0o600))
	_, err := shm.Open(pipe)
	wantErr(t, err, shm.ErrNotSegment)
	check(t, os.Symlink(target, link))
	_, err = shm.OpenOrCreate(link, small)
	wantErr(t, err, syscall.ELOOP)
}

// meet has each racer call before and then OpenOrCreate, and checks that they
// all end up in one segment.
func meet(t *testing.T, path string, racers int, before func(i int) error) []*shm.Segment {
	t.Helper()
	segs, errs := make([]*shm.Segment, racers), make([]error, racers)
	var all sync.WaitGroup
	for i := range racers {
		all.Go(func() {
			if errs[i] = before(i); errs[i] == nil {
				segs[i], errs[i] = shm.OpenOrCreate(path, small)
			}
		})
	}
	all.Wait()
	for i, seg := range segs {
		check(t, errs[i])
		t.Cleanup(func() { seg.Close() })
		if peers := len(seg.Peers()); peers != racers {
			t.Fatalf("a segment has %d attachments, want %d", peers, racers)
		}
	}
	return segs
}

func TestRacingCreatorsShareOneSegment(t *testing.T) {
	for range 30 {
		meet(t, freshPath(t), 4, func(int) error { return nil })
	}
}

func TestRacingSurvivorsCreateOneSegmentAnew(t *testing.T) {
	path := freshPath(t)
	segs := meet(t, path, 4, func(int) error { return nil })
	for range 30 {
		old := segs
		segs = meet(t, path, len(old), func(i int) error { return old[i].Remove() })
	}
}
