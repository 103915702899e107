//go:build linux

package doctor

// The use of unsafe here passes the kernel a filter, which it copies during the
// call.

import (
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/testing/child"
)

func TestMain(m *testing.M) {
	RunIfTrial()
	child.Main()
	m.Run()
}

// An examination is what one call of Write said.
type examination struct {
	t    *testing.T
	text string
}

func examine(t *testing.T, wantErr bool) examination {
	t.Helper()
	var text strings.Builder
	if err := Write(&text, "test"); (err != nil) != wantErr {
		t.Errorf("error %v, want one: %v", err, wantErr)
	}
	t.Log("\n" + text.String())
	return examination{t, text.String()}
}

func passes(t *testing.T) examination { t.Helper(); return examine(t, false) }
func errs(t *testing.T) examination   { t.Helper(); return examine(t, true) }

// says wants each pattern to match from the start of a row.
func (e examination) says(patterns ...string) examination {
	e.t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(`(?m)^` + pattern).MatchString(e.text) {
			e.t.Errorf("no row matches %s", pattern)
		}
	}
	return e
}

func (e examination) omits(words string) {
	e.t.Helper()
	if strings.Contains(e.text, words) {
		e.t.Errorf("it says %q", words)
	}
}

// withOwnMounts is child.Isolate in new user and mount namespaces, where
// /dev/shm is an empty tmpfs that body must leave empty.
func withOwnMounts(t *testing.T, body func()) {
	t.Helper()
	const mountRefused = 77
	if child.Isolated(t) {
		if unix.Mount("tmpfs", "/dev/shm", "tmpfs", 0, "") != nil {
			os.Exit(mountRefused)
		}
		body()
		isEmpty(t, "/dev/shm")
		return
	}
	p, err := child.Launch(child.Test(t), child.Options{Attr: &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}})
	if err != nil || p.Reap().ExitCode() == mountRefused {
		t.Skip("needs a mount namespace:", err)
	}
	t.Logf("child:\n%s%s", &p.Stdout, &p.Stderr)
	if !p.Reap().Success() {
		t.Fatal(p.Reap())
	}
}

// setSysctl lasts until the test ends. Call testenv.Guest first.
func setSysctl(t *testing.T, name, value string) {
	t.Helper()
	file, old := "/proc/sys/"+strings.ReplaceAll(name, ".", "/"), sysctl(name)
	write(t, file, value)
	t.Cleanup(func() { write(t, file, old) })
}

func write(t *testing.T, file, text string) {
	t.Helper()
	must(t, os.WriteFile(file, []byte(text), 0o600))
}

func isEmpty(t *testing.T, dir string) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		t.Errorf("left behind: %v (%v)", entries, err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
