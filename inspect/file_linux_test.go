package inspect_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/inspect"
	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/table"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/testenv"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
)

func named(t *testing.T) (*shm.Segment, string) {
	path := filepath.Join(t.TempDir(), "segment")
	seg := must(shm.Create(path, shm.Config{Size: room}))
	t.Cleanup(func() { seg.Close() })
	return seg, path
}

func TestRegionsDescribeThemselves(t *testing.T) {
	seg, path := named(t)
	check(open(seg, slots).tokens.PostN(2))
	must(seg.Region("raw", 100))
	must(shm.Value[struct{ Hits uint32 }](seg, "stats"))
	must(seg.Region("stats", 4)) // which must not erase the shape
	r := must(inspect.Read(path))
	var got []string
	used := 0
	for _, region := range r.Regions {
		got, used = append(got, fmt.Sprintf("%s|%s|%s|%s", region.Name, region.Kind, region.Set, region.Shape)), used+(region.Size+63)&^63
	}
	equal(t, got, []string{
		"slots|set||", "memory|weighted|slots|3 permits", "index|lock|slots|", "commits|group|slots|[3]int64",
		"requests|pipeline|slots|MaxClients 3, MaxInFlight 32, MaxRequest 16, MaxReply 16 and Buffer 1048576",
		"changed|registry|slots|", "array|procarray|slots|", "array.clear|group|slots|{ID uint64 at 0; Index uint32 at 8} in 16 bytes",
		"applied|queue|slots|", "visible|watermark|slots|", "primary|primary|slots|", "tokens|semaphore||",
		"raw|bytes||", "stats|view||{Hits uint32 at 0} in 4 bytes",
	})
	equal(t, []int{r.Size, r.Free, len(r.Primitives), find(r, "tokens").Tokens}, []int{int(must(os.Stat(path)).Size()), room - used, 11, 2})
}

func TestLongAndMalformedNamesStayDistinctAndReadable(t *testing.T) {
	seg, path := named(t)
	set := must(sema.OpenSet(seg, "\xff", sema.SetConfig{Slots: 1}))
	long := strings.Repeat("é", 100)
	for i, name := range []string{long + "a", long + "b", long[:116]} {
		must(must(must(procarray.Open(set, name, procarray.Config{FirstID: procarray.ID(i + 1)})).Join(ctx)).ID(ctx))
		set.Close()
		set = must(sema.OpenSet(seg, "\xff", sema.SetConfig{Slots: 1}))
	}
	var got []string
	for _, p := range must(inspect.Read(path)).Primitives {
		got = append(got, p.Kind+" "+p.Name+p.Broken)
	}
	cut := "procarray " + long[:118] + "..."
	equal(t, got, []string{"set \uFFFD", cut, cut + "#3", "procarray " + long[:116]})
}

// stuckCopy returns the bytes of a segment in which everything has waiters and holders, and
// a file that has them and the same locks, so that those count as alive.
func stuckCopy(t *testing.T) ([]byte, *os.File) {
	s := newScene(t)
	how := []string{"batch", "lock", "permits=3", "serve", "transaction", "begin", "standby=a"}
	for name := range new(service).waits() {
		how = append(how, name+"=2")
	}
	c := s.start(how...)
	for name := range new(service).waits() {
		s.await(name, waitersAre(2))
	}
	c.Stop()
	path := filepath.Join(t.TempDir(), "copy")
	contents := must(os.ReadFile(fmt.Sprint("/proc/self/fd/", s.file.Fd())))
	check(os.WriteFile(path, contents, 0o600))
	file := must(os.OpenFile(path, os.O_RDWR, 0))
	t.Cleanup(func() { file.Close() })
	check(unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))
	return contents, file
}

func TestReadingChangesNothingAndNeedsNoLock(t *testing.T) {
	contents, file := stuckCopy(t) // all of whose bytes are locked
	if p := find(must(inspect.Read(file.Name())), "commits"); p.Waiters != 2 {
		t.Errorf("%+v", p)
	}
	if !bytes.Equal(must(os.ReadFile(file.Name())), contents) {
		t.Error("the file has changed")
	}
}

func TestDamageAnywhereGivesAReportOrAnError(t *testing.T) {
	testenv.Slow(t)
	contents, file := stuckCopy(t)
	var live []int // the words in or next to those that are in use
	for at := 0; at+16 <= len(contents); at += 8 {
		if slices.Max(contents[max(at-8, 0):at+16]) != 0 {
			live = append(live, at)
		}
	}
	rounds := 1500
	if testing.Short() {
		rounds = 100
	}
	random, reports := rand.New(rand.NewPCG(1, 2)), 0
	for range rounds {
		var damaged []int
		for range 1 + random.IntN(20) {
			at := live[random.IntN(len(live))]
			word := binary.NativeEndian.Uint64(contents[at:])
			values := []uint64{0, ^uint64(0), random.Uint64(), word + 1, word ^ 1<<random.IntN(64), 1<<63 - 1}
			must(file.WriteAt(binary.NativeEndian.AppendUint64(nil, values[random.IntN(len(values))]), int64(at)))
			damaged = append(damaged, at)
		}
		if r, err := inspect.Read(file.Name()); err == nil {
			reports++
			must(json.Marshal(r))
		} else if !errors.Is(err, shm.ErrNotSegment) && !errors.Is(err, shm.ErrVersion) && !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("damage at %v: %v", damaged, err)
		}
		for _, at := range damaged {
			must(file.WriteAt(contents[at:at+8], int64(at)))
		}
	}
	if reports < rounds/2 {
		t.Errorf("only %d of %d damaged segments gave a report", reports, rounds)
	}
}

func TestTruncationDuringAReadIsAnErrorAndNoFault(t *testing.T) {
	if hook.Race {
		t.Skip("under the race detector a reader has a copy, which cannot shrink")
	}
	contents, file := stuckCopy(t)
	visits := 0
	err := segment.Read(file, func(seg *segment.Info) error {
		visits++
		check(file.Truncate(int64(len(contents) / 4)))
		return fmt.Errorf("read %d past the end", seg.Regions[len(seg.Regions)-1].Mem[0])
	})
	if !errors.Is(err, shm.ErrNotSegment) || !strings.Contains(err.Error(), "truncated") || visits != 1 {
		t.Errorf("%v, after %d visits", err, visits)
	}
}

func TestTruncationInTheMidstOfAnAtomicIsNoFault(t *testing.T) {
	contents, file := stuckCopy(t)
	for range 20 {
		var truncated atomic.Bool
		err := segment.Read(file, func(seg *segment.Info) error {
			go func() {
				check(file.Truncate(int64(len(contents) / 4)))
				truncated.Store(true)
			}()
			for word := table.Overlay[atomic.Uint64](seg.Regions[len(seg.Regions)-1].Mem); !truncated.Load(); {
				for range 100 {
					word.Load()
				}
			}
			return nil
		})
		if err != nil && !errors.Is(err, shm.ErrNotSegment) {
			t.Fatal(err)
		}
		for !truncated.Load() {
			runtime.Gosched()
		}
		must(file.WriteAt(contents, 0))
	}
}

func TestReadingBesideRestartsAndLoadHoldsNeitherUp(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "segment")
	over, stop := context.WithCancel(ctx)
	var reader sync.WaitGroup
	defer reader.Wait()
	defer stop()
	reader.Go(func() {
		for over.Err() == nil {
			r, err := inspect.Read(path)
			if err != nil && !errors.Is(err, shm.ErrNotSegment) && !errors.Is(err, fs.ErrNotExist) {
				t.Error(err)
			} else if err == nil && len(r.Primitives) > 11 {
				t.Errorf("%+v", r)
			}
		}
	})
	for round := range 10 {
		seg := must(shm.OpenOrCreate(path, shm.Config{Size: room + round%3<<20, Fresh: true}))
		if !seg.Created() {
			t.Error("the reader kept the last run alive")
		}
		s := open(seg, slots)
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				for range 100 {
					check(errors.Join(s.commits.Submit(ctx, [3]int64{}), s.index.Lock(ctx)))
					s.index.Unlock()
				}
			})
		}
		callers.Wait()
		check(seg.Close())
	}
}

func TestReadPermissionIsEnough(t *testing.T) {
	child.Isolate(t, func() {
		dir := must(os.MkdirTemp("", "wakeup-inspect-"))
		defer os.RemoveAll(dir)
		path := filepath.Join(dir, "segment")
		seg := must(shm.Create(path, shm.Config{Size: room}))
		defer seg.Close()
		open(seg, slots).stick(ctx, "lock")
		check(os.Chmod(dir, 0o755))
		as := func(mode fs.FileMode) (*inspect.Report, error) {
			check(os.Chmod(path, mode))
			if os.Geteuid() == 0 {
				check(syscall.Seteuid(65534))
				defer func() { check(syscall.Seteuid(0)) }()
			}
			return inspect.Read(path)
		}
		equal(t, find(must(as(0o444)), "index").Holders[0].Process, process(os.Getpid(), inspect.Alive))
		if _, err := as(0); !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), "lets this user read") {
			t.Error(err)
		}
	})
}

func TestWhatIsNoSegmentIsRefusedWithItsCauseAndNothingIsCreated(t *testing.T) {
	_, path := named(t)
	whole, dir := must(os.ReadFile(path)), t.TempDir()
	withVersion := func(version uint64) []byte {
		return slices.Concat(whole[:8], binary.NativeEndian.AppendUint64(nil, version), whole[16:])
	}
	check(syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	for name, c := range map[string]struct {
		contents []byte
		is       error
		says     string
	}{
		"absent":  {nil, fs.ErrNotExist, "no such file"},
		"pipe":    {nil, shm.ErrNotSegment, "not a regular file"},
		"empty":   {[]byte{}, shm.ErrNotSegment, "empty"},
		"foreign": {[]byte("\x1b[2J and more"), shm.ErrNotSegment, `foreign file that starts with "\x1b[2J`},
		"short":   {whole[:len(whole)-1], shm.ErrNotSegment, "truncated"},
		"older":   {withVersion(1), shm.ErrVersion, "version 1, which only its own release can read"},
		"later":   {withVersion(9), shm.ErrVersion, "version 9"},
	} {
		path := filepath.Join(dir, name)
		if c.contents != nil {
			check(os.WriteFile(path, c.contents, 0o600))
		}
		if _, err := inspect.Read(path); !errors.Is(err, c.is) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: %v", name, err)
		}
	}
	equal(t, len(must(os.ReadDir(dir))), 6)
}

func TestLostNameIsReported(t *testing.T) {
	for name, lose := range map[string]func(path string) error{
		"deleted": os.Remove,
		"moved":   func(path string) error { return os.Rename(path, path+".old") },
	} {
		seg, path := named(t)
		file := must(seg.File())
		defer file.Close()
		equal(t, must(inspect.ReadFile(file)).NameLost, false)
		check(lose(path))
		if r := must(inspect.ReadFile(file)); !r.NameLost || !strings.Contains(r.Verdicts[0], "has lost its name") {
			t.Errorf("%s: %+v", name, r)
		}
	}
	seg, _ := named(t)
	descriptor := must(seg.File())
	linked := must(segment.OpenReadOnly(fmt.Sprint("/proc/self/fd/", descriptor.Fd())))
	defer linked.Close()
	check(descriptor.Close()) // as when its process exits
	equal(t, must(inspect.ReadFile(linked)).NameLost, false)

	anonymous := must(peertest.Segment(t, 64).File())
	defer anonymous.Close()
	equal(t, must(inspect.Read(fmt.Sprint("/proc/self/fd/", anonymous.Fd()))).Verdicts, []string{})
}

func TestSetUpThatHangsIsReported(t *testing.T) {
	path := filepath.Join(t.TempDir(), "segment")
	seg := must(shm.Start(ctx, path, shm.Config{Size: 64}, func(*shm.Segment) error {
		equal(t, must(inspect.Read(path)).Verdicts, []string{"The segment's creator is still setting it up, and every other process that starts waits for that."})
		return nil
	}))
	defer seg.Close()
	equal(t, must(inspect.Read(path)).Verdicts, []string{})
}
