//go:build linux

package segment_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/shm"
)

func TestLostNameIsKnownAtOnce(t *testing.T) {
	for name, lose := range map[string]func(path string) error{
		"deleted":  os.Remove,
		"moved":    func(path string) error { return os.Rename(path, path+".old") },
		"replaced": func(path string) error { return errors.Join(shm.Remove(path), must(shm.Create(path, small)).Close()) },
		"its directory became a file": func(path string) error {
			return errors.Join(os.RemoveAll(filepath.Dir(path)), os.WriteFile(filepath.Dir(path), nil, 0o600))
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(directory(t, 0o700), "segment")
			seg := create(t, path, small)
			successor := peertest.Attach(t, seg)
			check(t, errors.Join(seg.CheckName(), successor.CheckName()))
			check(t, lose(path))
			wantErr(t, seg.CheckName(), shm.ErrNameLost)
			if name != "moved" {
				wantErr(t, successor.CheckName(), shm.ErrNameLost)
			}
			check(t, seg.Close())
			wantErr(t, seg.CheckName(), shm.ErrClosed)
		})
	}
	anonymous := peertest.Segment(t, 1)
	check(t, errors.Join(anonymous.CheckName(), peertest.Attach(t, anonymous).CheckName()))
}

func directory(t *testing.T, mode fs.FileMode) string {
	dir := freshPath(t)
	check(t, errors.Join(os.Mkdir(dir, 0o700), os.Chmod(dir, mode)))
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

const alice, bob = 61001, 61002

// withUsers runs body in a child, where become changes the effective user.
func withUsers(t *testing.T, body func(become func(user int))) {
	if os.Geteuid() != 0 {
		t.Skip("needs root, to act as two other users")
	}
	child.Isolate(t, func() {
		become := func(user int) { check(t, errors.Join(syscall.Seteuid(0), syscall.Seteuid(user))) }
		defer become(0)
		body(become)
	})
}

func wantMessage(t *testing.T, err, is error, parts ...string) {
	t.Helper()
	wantErr(t, err, is)
	for _, part := range parts {
		if strings.Count(err.Error(), part) != 1 {
			t.Errorf("%q does not say %q once", err, part)
		}
	}
}

func TestFileThatAnyoneCouldHavePlantedIsRefused(t *testing.T) {
	withUsers(t, func(become func(int)) {
		sticky, plain := directory(t, 0o777|fs.ModeSticky), directory(t, 0o777)
		open := shm.Config{Size: 1, Mode: 0o666}
		create(t, sticky+"/root's", open)
		become(alice)
		planted := create(t, sticky+"/planted", open)
		create(t, plain+"/agreed", open)
		check(t, planted.Close())

		for _, user := range []int{bob, 0} {
			become(user)
			for _, cfg := range []shm.Config{small, freshly, {Size: 1, Mode: 0o644}} {
				_, err := shm.OpenOrCreate(sticky+"/planted", cfg)
				wantMessage(t, err, fs.ErrPermission, "planted it", fmt.Sprint("user ", alice), "use Open")
			}
			check(t, must(shm.Open(sticky+"/planted")).Close())
			check(t, must(shm.OpenOrCreate(sticky+"/planted", shm.Config{Size: 1, Mode: 0o660})).Close())
			check(t, must(shm.OpenOrCreate(sticky+"/root's", small)).Close())
			check(t, must(shm.OpenOrCreate(plain+"/agreed", small)).Close())
		}
		become(bob) // may start it afresh, though he could not remove it
		wantState(t, must(shm.OpenOrCreate(sticky+"/planted", shm.Config{Size: 64, Mode: 0o666, Fresh: true})), true, 0)
	})
}

func TestPermissionErrorsNameTheCauseAndTheRemedy(t *testing.T) {
	withUsers(t, func(become func(int)) {
		dir, closed := directory(t, 0o777|fs.ModeSticky), directory(t, 0o755)
		become(alice)
		private, public := dir+"/private", dir+"/public"
		file := must(create(t, private, small).File())
		check(t, create(t, public, shm.Config{Size: 1, Mode: 0o666}).Close())
		become(bob)
		owner, caller := fmt.Sprint("belongs to user ", alice), fmt.Sprint("runs as user ", bob)

		_, err := shm.Inherit(file)
		wantMessage(t, err, fs.ErrPermission, private, owner, caller, "0600", "Config.Mode", "CreateAnonymous")
		_, err = shm.Open(private)
		wantMessage(t, err, fs.ErrPermission, private, owner, caller, "Config.Mode")
		wantMessage(t, shm.Remove(private), fs.ErrPermission, private, owner, caller, "run as its owner")
		wantMessage(t, shm.Remove(public), fs.ErrPermission, public, owner, caller, "sticky")
		_, err = shm.OpenOrCreate(public, shm.Config{Size: 1, Mode: 0o660, Fresh: true})
		wantMessage(t, err, fs.ErrPermission, public, owner, "give it mode 0660")
		_, err = shm.Create(closed+"/segment", small)
		wantMessage(t, err, fs.ErrPermission, closed, "write access to the directory", caller)

		name := fmt.Sprint("wakeup-test-", os.Getpid())
		advice := fmt.Sprintf("for /dev/shm/%s write %[1]q", name)
		_, err = shm.OpenOrCreate("/"+name, small)
		wantMessage(t, err, fs.ErrPermission, advice)
		_, err = shm.Open("/" + name)
		wantMessage(t, err, fs.ErrNotExist, advice)
	})
}

func TestMissingProcIsNotAMissingSegment(t *testing.T) {
	withUsers(t, func(func(int)) {
		root := directory(t, 0o700)
		seg, other := create(t, root+"/segment", small), create(t, root+"/other", small)
		file := must(seg.File())
		check(t, os.Chdir(root))
		outside := must(os.Open("/"))
		if err := syscall.Chroot("."); err != nil {
			t.Skip("no chroot here:", err)
		}
		defer func() { check(t, errors.Join(outside.Chdir(), syscall.Chroot("."))) }()

		_, createErr := shm.OpenOrCreate("./new", small)
		_, inheritErr := shm.Inherit(file)
		_, fileErr := other.File()
		for _, err := range []error{createErr, inheritErr, fileErr} {
			if err == nil || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "mount /proc") {
				t.Errorf("got %v", err)
			}
		}
		check(t, shm.Remove("./segment"))
		wantErr(t, shm.Remove("./segment"), fs.ErrNotExist)
	})
}
