package outfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/waketest"
)

func TestMain(m *testing.M) {
	child.Main()
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func holds(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %d bytes, %.20q (%v); want %d, %.20q", path, len(got), got, err, len(want), want)
	}
}

func stat(t *testing.T, path string) fs.FileInfo {
	t.Helper()
	info, err := os.Lstat(path)
	must(t, err)
	return info
}

// arrangements change the surroundings of an older file.
var arrangements = map[string]func(t *testing.T, path string){
	"alone":       func(*testing.T, string) {},
	"hard-linked": func(t *testing.T, path string) { must(t, os.Link(path, path+".link")) },
	"behind a symbolic link": func(t *testing.T, path string) {
		must(t, os.Rename(path, path+".target"))
		must(t, os.Symlink(filepath.Base(path)+".target", path))
	},
	"in a read-only directory": func(t *testing.T, path string) {
		must(t, os.Chmod(filepath.Dir(path), 0o500))
		t.Cleanup(func() { must(t, os.Chmod(filepath.Dir(path), 0o700)) })
	},
}

// room is the largest file that forEachOlderFile lets a test write.
const room = 1 << 20

// forEachOlderFile runs check, without privileges, for files of several sizes in
// each arrangement. The directory must keep its names.
func forEachOlderFile(t *testing.T, check func(t *testing.T, path, older string)) {
	child.Isolate(t, func() {
		waketest.Limit(t, unix.RLIMIT_FSIZE, 8*room)
		limit := func(t *testing.T, bytes uint64) {
			must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: 8 * room}))
		}
		for name, arrange := range arrangements {
			for _, size := range []int{0, 1000, 4 * room} {
				t.Run(fmt.Sprint(name, " ", size), func(t *testing.T) {
					dir, older := t.TempDir(), strings.Repeat("o", size)
					path := filepath.Join(dir, "out")
					must(t, os.WriteFile(path, []byte(older), 0o600))
					must(t, os.Chmod(path, 0o646))
					arrange(t, path)
					before, _ := filepath.Glob(dir + "/*")
					mode := stat(t, path).Mode()

					limit(t, room)
					defer limit(t, 8*room)
					check(t, path, older)
					if after, _ := filepath.Glob(dir + "/*"); !slices.Equal(before, after) {
						t.Errorf("the directory had %q, and has %q", before, after)
					}
					if got := stat(t, path).Mode(); got != mode {
						t.Errorf("the mode was %v, and is %v", mode, got)
					}
				})
			}
		}
	})
}

func TestFailureLeavesTheOlderFileWhole(t *testing.T) {
	forEachOlderFile(t, func(t *testing.T, path, older string) {
		if err := Write(path, make([]byte, 2*room)); !errors.Is(err, unix.EFBIG) {
			t.Errorf("got %v, want EFBIG", err)
		}
		holds(t, path, older)
	})
}

func TestEveryNameOfTheFileGetsTheOutput(t *testing.T) {
	forEachOlderFile(t, func(t *testing.T, path, _ string) {
		newer := strings.Repeat("newer", 1000)
		must(t, Write(path, []byte(newer)))
		names, _ := filepath.Glob(path + "*")
		for _, name := range names {
			holds(t, name, newer)
		}
	})
}

func TestReadOnlyFileIsNotReplaced(t *testing.T) {
	forEachOlderFile(t, func(t *testing.T, path, older string) {
		must(t, os.Chmod(path, 0o444))
		if err := Write(path, []byte("newer")); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("got %v, want a refusal", err)
		}
		holds(t, path, older)
		must(t, os.Chmod(path, 0o646))
	})
}

func TestOwnerIsKept(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("needs root, to write another user's file")
	}
	path := filepath.Join(t.TempDir(), "out")
	must(t, os.WriteFile(path, nil, 0o600))
	must(t, os.Chown(path, 12, 34))
	must(t, Write(path, []byte("newer")))
	if got := stat(t, path).Sys().(*syscall.Stat_t); got.Uid != 12 || got.Gid != 34 {
		t.Errorf("the owner is %d:%d", got.Uid, got.Gid)
	}
}

func TestDanglingLinkGetsItsTarget(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("ordinary", nil, 0o666))
	must(t, os.Symlink("target", "link"))
	must(t, Write("link", []byte("newer")))
	holds(t, "target", "newer")
	if got, want := stat(t, "target").Mode(), stat(t, "ordinary").Mode(); got != want {
		t.Errorf("mode %v, want the umask's %v", got, want)
	}
}

func TestFIFOAndDescriptorReachTheirReaders(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, unix.Mkfifo("fifo", 0o600))
	fifo, err := os.OpenFile("fifo", os.O_RDONLY|unix.O_NONBLOCK, 0)
	must(t, err)
	defer fifo.Close()
	file, err := os.Create("file")
	must(t, err)
	defer file.Close()

	for path, reader := range map[string]*os.File{"fifo": fifo, fmt.Sprint("/proc/self/fd/", file.Fd()): file} {
		must(t, Write(path, []byte("newer")))
		if got, err := io.ReadAll(reader); err != nil || string(got) != "newer" {
			t.Errorf("%s: read %q, %v", path, got, err)
		}
	}
}
