//go:build linux

package segment_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

type oldRegion struct {
	name     string
	contents []byte
}

// oldSegment returns a segment of layout 1 that it has written itself.
// TestRebuiltProgramStartsWhereItsReleaseLeftASegment uses the releases' real code.
func oldSegment(t *testing.T) (path string, file *os.File) {
	return oldSegmentOf(t, small.Size, oldRegion{"own", []byte("hello")})
}

func oldSegmentOf(t *testing.T, room int, regions ...oldRegion) (path string, file *os.File) {
	const directoryAt, headerSize = 12416, 28800
	image, offset := make([]byte, headerSize+room), headerSize
	copy(image, "WAKEUPSG")
	must(binary.Encode(image[8:], binary.NativeEndian, [...]int64{1, int64(len(image))}))
	for i, r := range regions {
		key := fnv.New64a()
		key.Write([]byte(r.name))
		must(binary.Encode(image[directoryAt+16*i:], binary.NativeEndian, [...]uint64{key.Sum64(), uint64(len(r.contents))}))
		offset += (copy(image[offset:], r.contents) + 63) &^ 63
	}
	path = freshPath(t)
	check(t, os.WriteFile(path, image, 0o600))
	file = must(os.OpenFile(path, os.O_RDWR, 0))
	t.Cleanup(func() { file.Close() })
	return path, file
}

// likeAPrimitive returns bytes that begin as a set or a primitive of layout 1 does.
func likeAPrimitive(size int) []byte {
	contents := bytes.Repeat([]byte{7}, size)
	clear(contents[:64])
	binary.NativeEndian.PutUint64(contents, 0x9e3779b97f4a7c15)
	return contents
}

func roomOf(path string) int { return int(must(os.Stat(path)).Size() - segment.HeaderSize) }

func TestRacingUpgradersShareOneSegment(t *testing.T) {
	for range 30 {
		path, _ := oldSegment(t)
		for _, seg := range meet(t, path, 4, func(int) error { return nil }) {
			if got := string(must(seg.Region("own", 5))); got != "hello" {
				t.Fatalf("the region holds %q", got)
			}
		}
	}
}

func TestOldProcessThatReadTheVersionTooEarlyCannotAttach(t *testing.T) {
	path, straggler := oldSegment(t)
	register := func() error {
		return unix.FcntlFlock(straggler.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: 7, Len: 1})
	}
	upgrader, later := must(shm.Open(path)), must(shm.Open(path))
	check(t, upgrader.Close())
	wantErr(t, register(), unix.EAGAIN)
	check(t, later.Close())
	check(t, register())
	_, err := shm.Open(path)
	wantErr(t, err, shm.ErrVersion)
}

func TestUpgradeGivesTheRoomThatIsAskedFor(t *testing.T) {
	path, _ := oldSegment(t)
	seg := must(shm.OpenOrCreate(path, shm.Config{Size: 64 + 1<<20}))
	defer seg.Close()
	must(seg.Region("more", 1<<20))
}

func TestRegionThatLooksLikeAnOldPrimitiveStaysUntilOneTakesItsName(t *testing.T) {
	size := sema.SetSize(1)
	cfg := shm.Config{Size: 2 * size}
	path, _ := oldSegmentOf(t, cfg.Size, oldRegion{"set", likeAPrimitive(size)}, oldRegion{"own", likeAPrimitive(size)})
	check(t, must(shm.OpenOrCreate(path, cfg)).Close())
	for range 3 {
		seg := must(shm.OpenOrCreate(path, cfg))
		must(sema.OpenSet(seg, "set", sema.SetConfig{Slots: 1}))
		if !bytes.Equal(must(seg.Region("own", size)), likeAPrimitive(size)) {
			t.Error("the embedder's region has changed")
		}
		_, err := sema.OpenSet(seg, "own", sema.SetConfig{Slots: 1})
		wantErr(t, err, shm.ErrMismatch)
		check(t, seg.Close())
	}
	if room := roomOf(path); room > 3*size+1024 {
		t.Errorf("it has room for %d bytes, so the old set's was not taken back", room)
	}
}

func TestFreshBesideAnOldProcessIsRefusedAndThenKeepsItOut(t *testing.T) {
	path, old := oldSegment(t)
	lock := func(kind int16) error {
		return unix.FcntlFlock(old.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: 7, Len: 1})
	}
	check(t, lock(unix.F_WRLCK))
	_, err := shm.OpenOrCreate(path, freshly)
	wantErr(t, err, shm.ErrVersion)
	check(t, lock(unix.F_UNLCK))
	first := create(t, path, freshly)
	later := must(shm.Open(path))
	defer later.Close()
	check(t, first.Close())
	wantErr(t, lock(unix.F_WRLCK), unix.EAGAIN)
}

func TestUpgradeLeavesADirectoryEntryForEachOldPrimitive(t *testing.T) {
	const regions = 1024
	var old []oldRegion
	for i := range regions {
		old = append(old, oldRegion{fmt.Sprint("old ", i), likeAPrimitive(128)})
	}
	path, _ := oldSegmentOf(t, regions*128, old...)
	seg := must(shm.Open(path))
	defer seg.Close()
	for i := range regions {
		must(shm.Value[byte](seg, fmt.Sprint("new ", i)))
	}
	_, err := seg.Region("one more", 1)
	wantErr(t, err, shm.ErrFull)
}

func TestPrimitiveOfAnotherVersionIsRefusedByNameBesideALiveProcess(t *testing.T) {
	path, cfg := freshPath(t), shm.Config{Size: sema.SetSize(1) + lock.Size(1) + cond.Size(1)}
	live := create(t, path, cfg)
	must(lock.Open(must(sema.OpenSet(live, "set", sema.SetConfig{Slots: 1})), "index", lock.Config{}))
	segment.SetVersion(inside(live), "index", 200)

	seg := must(shm.Open(path))
	defer seg.Close()
	set := must(sema.OpenSet(seg, "set", sema.SetConfig{Slots: 1}))
	_, err := lock.Open(set, "index", lock.Config{})
	wantMessage(t, err, shm.ErrVersion, `region "index"`, "lock of version 200", fmt.Sprint("process ", os.Getpid(), " is attached"))
	must(cond.Open(set, "changed")) // a primitive that both builds agree on still works
}

// Each start opens the regions in a new order, and leaves some primitives to be made anew.
func TestUpgradesKeepTheEmbeddersRegionsAndReuseThePrimitivesRoom(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	own, cfg := map[string][]byte{}, shm.Config{Size: sema.SetSize(1) + 2*lock.Size(1) + 2*cond.Size(1)}
	names := []string{"lock 1", "lock 2", "registry 1", "registry 2"}
	for i := range 6 {
		contents := make([]byte, 1+r.IntN(200_000))
		for j := range contents {
			contents[j] = byte(r.Uint32())
		}
		own[fmt.Sprint("own ", i)], names = contents, append(names, fmt.Sprint("own ", i))
		cfg.Size += shm.SizeOf[byte](len(contents))
	}
	for range 10 {
		path := freshPath(t)
		for start := range 6 {
			seg := must(shm.OpenOrCreate(path, cfg))
			set := must(sema.OpenSet(seg, "set", sema.SetConfig{Slots: 1}))
			r.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
			for _, name := range names {
				switch contents := own[name]; {
				case name[0] == 'l':
					must(lock.Open(set, name, lock.Config{}))
				case name[0] == 'r':
					must(cond.Open(set, name))
				case start == 0:
					copy(must(seg.Region(name, len(contents))), contents)
				case !bytes.Equal(must(seg.Region(name, len(contents))), contents):
					t.Fatalf("start %d: %s has changed", start, name)
				}
			}
			for _, name := range slices.Concat(names, []string{"set"}) {
				if own[name] == nil && r.IntN(3) == 0 {
					segment.SetVersion(inside(seg), name, 200)
				}
			}
			check(t, seg.Close())
			if room := roomOf(path); room > cfg.Size+1024 {
				t.Fatalf("start %d: it has room for %d bytes, and needs %d", start, room, cfg.Size)
			}
		}
		check(t, shm.Remove(path))
	}
}

func TestDamagedPlanIsAnErrorAndNoFault(t *testing.T) {
	const planAt = 24
	r := rand.New(rand.NewPCG(1, 0))
	for range 100 {
		path := freshPath(t)
		leaveMarked(t, path)
		image := must(os.ReadFile(path))
		must(binary.Encode(image[planAt:], binary.NativeEndian, [...]uint64{uint64(len(image)) + 64*r.Uint64N(2), 1 + r.Uint64N(4)}))
		for range 100 {
			image = binary.NativeEndian.AppendUint64(image, r.Uint64()|1<<45)
		}
		check(t, os.WriteFile(path, image, 0o600))
		_, err := shm.Open(path)
		wantErr(t, err, shm.ErrBroken)
		check(t, shm.Remove(path))
	}
}

func TestRoomThatAnUpgradeFreesIsZeroed(t *testing.T) {
	path, cfg := freshPath(t), shm.Config{Size: sema.SetSize(1)}
	seg := create(t, path, cfg)
	must(sema.OpenSet(seg, "set", sema.SetConfig{Slots: 1}))
	segment.SetVersion(inside(seg), "set", 200)
	check(t, seg.Close())
	seg = must(shm.OpenOrCreate(path, cfg))
	defer seg.Close()
	if slices.Max(must(seg.Region("own", cfg.Size))) != 0 {
		t.Error("a new region has the old set's bytes")
	}
}

func TestUpgradeDropsNothingOfTheEmbeddersWhateverItsVersion(t *testing.T) {
	path := freshPath(t)
	seg := create(t, path, small)
	copy(must(seg.Region("own", 5)), "hello")
	must(sema.OpenSemaphore(seg, "tokens"))
	segment.SetVersion(inside(seg), "own", 200)
	segment.SetVersion(inside(seg), "tokens", 200)
	check(t, seg.Close())
	seg = must(shm.Open(path))
	defer seg.Close()
	_, err := sema.OpenSemaphore(seg, "tokens")
	if wantErr(t, err, shm.ErrVersion); string(must(seg.Region("own", 5))) != "hello" {
		t.Error("the region has changed")
	}
}

func TestOpenerWithoutARepairWaitsForOneThatAnUpgradeHasLeftOwed(t *testing.T) {
	path, cfg, repairs := freshPath(t), shm.Config{Size: sema.SetSize(1) + lock.Size(1)}, 0
	open := func(cfg lock.Config, seg *shm.Segment) *lock.RWMutex {
		t.Cleanup(func() { seg.Close() })
		return must(lock.Open(must(sema.OpenSet(seg, "set", sema.SetConfig{Slots: 1})), "index", cfg))
	}
	mending, last := lock.Config{Repair: func() error { repairs++; return nil }}, create(t, path, cfg)
	check(t, open(mending, last).Lock(t.Context()))
	segment.SetVersion(inside(last), "index", 200)
	check(t, last.Close())
	plain := open(lock.Config{}, must(shm.Open(path)))
	if plain.TryRLock() {
		t.Fatal("it entered before the repair")
	}
	if open(mending, must(shm.Open(path))); repairs != 1 || !plain.TryLock() {
		t.Errorf("it is not free after %d repairs", repairs)
	}
}
