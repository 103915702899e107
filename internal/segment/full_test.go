//go:build linux

package segment_test

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/shm"
)

// onTmpfs runs body in a child, with a directory that is a file system of that size.
func onTmpfs(t *testing.T, size string, body func(t *testing.T, dir string)) {
	if child.Isolated(t) {
		if err := syscall.Mount("tmpfs", flag.Arg(0), "tmpfs", 0, "size="+size); err != nil {
			fmt.Println(err)
			os.Exit(mountRefused)
		}
		body(t, flag.Arg(0))
		return
	}
	p, err := child.Launch(child.Test(t), child.Options{Args: []string{t.TempDir()}, Attr: &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}})
	const skip = "no private tmpfs here:"
	if err != nil {
		t.Skip(skip, err)
	}
	if state := p.Reap(); state.ExitCode() == mountRefused {
		t.Skip(skip, &p.Stdout)
	} else if !state.Success() {
		t.Fatalf("%v\n%s%s", state, &p.Stdout, &p.Stderr)
	}
}

const mountRefused = 77

func TestRacingCreatorsNeedRoomForOnlyOneSegment(t *testing.T) {
	onTmpfs(t, "64m", func(t *testing.T, dir string) {
		for range 10 {
			started := make(chan *shm.Segment)
			for range 4 {
				go func() { started <- must(shm.OpenOrCreate(dir+"/segment", shm.Config{Size: 36 << 20})) }()
			}
			for _, seg := range []*shm.Segment{<-started, <-started, <-started, <-started} {
				check(t, errors.Join(seg.Remove(), seg.Close()))
			}
		}
	})
}

func TestFullFileSystemIsAnErrorAtCreation(t *testing.T) { onTmpfs(t, "1m", fillSmallTmpfs) }

func fillSmallTmpfs(t *testing.T, dir string) {
	path := filepath.Join(dir, "segment")
	_, err := shm.Create(path, shm.Config{Size: 2 << 20})
	wantErr(t, err, syscall.ENOSPC)
	if left := must(os.ReadDir(dir)); len(left) != 0 {
		t.Fatalf("left behind: %v", left)
	}

	const size = 512 << 10
	seg := create(t, path, shm.Config{Size: size})
	wantErr(t, os.WriteFile(filepath.Join(dir, "filler"), make([]byte, 1<<20), 0o600), syscall.ENOSPC)
	region := must(seg.Region("all", size))
	for i := range region {
		region[i] = 1 // SIGBUS, were the space not reserved
	}
}

var limitedCreator = peertest.Register("limitedCreator", func(_ *shm.Segment, args []string) error {
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: 1 << 20}); err != nil {
		return err
	}
	_, named := shm.Create(args[0], shm.Config{Size: 2 << 20})
	_, anonymous := shm.CreateAnonymous(2 << 20)
	fmt.Println(errors.Is(named, syscall.EFBIG), errors.Is(anonymous, syscall.EFBIG))
	return nil
})

func TestFileSizeLimitIsAnErrorAtCreation(t *testing.T) {
	path := freshPath(t)
	peertest.Start(t, peertest.Segment(t, 1), limitedCreator, path).Expect("true true")
	_, err := os.Lstat(path)
	wantErr(t, err, fs.ErrNotExist)
}
