//go:build linux

package segment_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/shm"
)

var named = child.Register("named", func() {
	must(shm.OpenOrCreate(os.Args[1], small))
	fmt.Println("attached")
	select {}
})

func startNamed(t *testing.T) (path string, c *child.Child) {
	path = filepath.Join(directory(t, 0o700), "segment")
	c = peertest.StartAt(t, path, named)
	c.Expect("attached")
	return path, c
}

func TestSecondServiceCannotStartUnderADeletedName(t *testing.T) {
	for name, lose := range map[string]func(path string) error{
		"deleted": os.Remove,
		"moved":   func(path string) error { return os.Rename(path, path+".old") },
		"replaced": func(path string) error {
			return errors.Join(must(shm.Create(path+".new", small)).Close(), os.Rename(path+".new", path))
		},
		"deleted with its directory": func(path string) error {
			return errors.Join(os.RemoveAll(filepath.Dir(path)), os.Mkdir(filepath.Dir(path), 0o700))
		},
	} {
		t.Run(name, func(t *testing.T) {
			path, live := startNamed(t)
			check(t, lose(path))
			for _, cfg := range []shm.Config{small, freshly} {
				_, err := shm.OpenOrCreate(path, cfg)
				wantMessage(t, err, shm.ErrNameLost, fmt.Sprintf("wakestat /proc/%d/fd/", live.PID()))
			}
			if _, err := os.Stat(path); name != "replaced" && !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("a start that was refused left a file: %v", err)
			}
			create(t, path+"2", small) // another name is free
			live.Kill()
			check(t, must(shm.OpenOrCreate(path, small)).Close())
		})
	}
}

func TestInheritedAttachmentKeepsTheNameClaimed(t *testing.T) {
	path := freshPath(t)
	parent := create(t, path, small)
	successor := peertest.Attach(t, parent)
	check(t, errors.Join(parent.Close(), os.Remove(path)))
	_, err := shm.Create(path, small)
	wantErr(t, err, shm.ErrNameLost)
	check(t, successor.Close())
	create(t, path, small)
}

func TestRemoveFreesTheNameEvenBesideAStoppedProcess(t *testing.T) {
	path, live := startNamed(t)
	live.Stop()
	check(t, shm.Remove(path))
	wantState(t, create(t, path, small), true, 0)
}

func TestSurvivorsRemoveFreesANameThatWasDeleted(t *testing.T) {
	path, _ := startNamed(t)
	survivor := must(shm.Open(path))
	defer survivor.Close()
	check(t, errors.Join(os.Remove(path), survivor.Remove()))
	wantState(t, create(t, path, small), true, 0)
}

func TestInheritedAttachmentsRemoveFreesOnlyANameThatWasLost(t *testing.T) {
	for _, lose := range []func(string) error{os.Remove, func(path string) error { return os.Rename(path, path+".old") }} {
		path := filepath.Join(directory(t, 0o700), "segment")
		parent := create(t, path, small)
		successor := peertest.Attach(t, parent)
		check(t, errors.Join(parent.Close(), successor.Remove(), lose(path)))
		_, err := shm.Create(path, small)
		wantErr(t, err, shm.ErrNameLost)
		check(t, successor.Remove())
		wantState(t, create(t, path, small), true, 0)
	}
}

// Another user's descriptors are hidden, as another container's are.
func TestClaimHoldsAndIsFreedWhereProcHidesItsHolder(t *testing.T) {
	withUsers(t, func(become func(int)) {
		for _, c := range []struct {
			lose func(string) error
			want error
		}{{os.Remove, shm.ErrNameLost}, {shm.Remove, nil}} {
			become(0)
			path, _ := startNamed(t)
			check(t, errors.Join(os.Chmod(filepath.Dir(path), 0o777), c.lose(path)))
			become(alice)
			seg, err := shm.Create(path, small)
			if wantErr(t, err, c.want); err == nil {
				check(t, seg.Close())
			}
		}
	})
}

func TestSurvivorsRemoveFreesTheNameOfADamagedSegment(t *testing.T) {
	path, _ := startNamed(t)
	survivor := must(shm.Open(path))
	defer survivor.Close()
	file := must(survivor.File())
	defer file.Close()
	must(file.WriteAt(make([]byte, 16), 0))
	check(t, survivor.Remove())
	wantState(t, create(t, path, small), true, 0)
}
