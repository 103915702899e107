//go:build linux

// Package programtest runs an example's main in child processes, for its tests.
package programtest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wakeup/wakeup/examples/internal/journal"
)

const (
	beProgram = "WAKEUP_TEST_EXAMPLE"
	patience  = 2 * time.Minute
)

// Main is the whole of an example's TestMain.
func Main(m *testing.M, main func()) {
	if os.Getenv(beProgram) != "" {
		main()
		return
	}
	m.Run()
}

// Output collects what a program writes.
type Output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}

// Lines returns the lines that are complete.
func (o *Output) Lines() []string {
	lines := strings.Split(o.String(), "\n")
	return lines[:len(lines)-1]
}

// A Program is a running example. It is killed when the test ends.
type Program struct {
	Stdout, Stderr Output

	t     *testing.T
	cmd   *exec.Cmd
	stdin io.WriteCloser
}

// Start runs the example with args.
func Start(t *testing.T, args ...string) *Program { return StartUnder(t, nil, args...) }

// StartUnder runs the example as the last arguments of a wrapper, such as strace.
func StartUnder(t *testing.T, wrapper []string, args ...string) *Program {
	t.Helper()
	self, err := os.Executable()
	Must(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	argv := append(append(wrapper, self), args...)
	p := &Program{t: t, cmd: exec.CommandContext(ctx, argv[0], argv[1:]...)}
	p.cmd.Env = append(os.Environ(), beProgram+"=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	p.cmd.Stdout, p.cmd.Stderr = &p.Stdout, &p.Stderr
	p.stdin, err = p.cmd.StdinPipe()
	Must(t, err)
	Must(t, p.cmd.Start())
	t.Cleanup(p.stop)
	return p
}

// PID returns the program's process ID.
func (p *Program) PID() int { return p.cmd.Process.Pid }

// Send writes lines to the program.
func (p *Program) Send(lines ...string) *Program {
	p.t.Helper()
	_, err := io.WriteString(p.stdin, strings.Join(lines, "\n")+"\n")
	Must(p.t, err)
	return p
}

// Flood sends numbered lines until the program's input is closed.
func (p *Program) Flood(prefix string) *Program {
	go func() {
		for i := 0; ; i++ {
			if _, err := fmt.Fprintf(p.stdin, "%s-%d%s\n", prefix, i, strings.Repeat(".", i%200)); err != nil {
				return
			}
		}
	}()
	return p
}

// Await returns once done reports true.
func (p *Program) Await(what string, done func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("never saw %s\n%s", what, &p.Stderr)
		}
	}
}

// AwaitLines returns once the program has printed n lines in all.
func (p *Program) AwaitLines(n int) {
	p.t.Helper()
	p.Await(fmt.Sprint(n, " lines"), func() bool { return strings.Count(p.Stdout.String(), "\n") >= n })
}

// Said waits for pattern on standard error, and returns its last submatch.
func (p *Program) Said(pattern string) string {
	p.t.Helper()
	var match []string
	re := regexp.MustCompile(pattern)
	p.Await(pattern, func() bool {
		match = re.FindStringSubmatch(p.Stderr.String())
		return match != nil
	})
	return match[len(match)-1]
}

// Exits ends the program's input, and fails the test unless it exits with status.
func (p *Program) Exits(status int) *Program {
	p.t.Helper()
	p.stdin.Close()
	_ = p.cmd.Wait() // the status is checked below
	if p.cmd.ProcessState.ExitCode() != status {
		p.t.Fatalf("%v, want status %d\n%s", p.cmd.ProcessState, status, &p.Stderr)
	}
	return p
}

// Kill sends SIGKILL, and fails the test if the program had exited by itself.
func (p *Program) Kill() {
	p.t.Helper()
	p.stop()
	if p.cmd.ProcessState.Exited() {
		p.t.Fatalf("%v before the kill\n%s", p.cmd.ProcessState, &p.Stderr)
	}
}

func (p *Program) stop() {
	if p.cmd.ProcessState == nil {
		_ = p.cmd.Process.Kill() // it may have exited already
		_ = p.cmd.Wait()
	}
}

// CheckLog fails the test unless the log holds every acknowledged line, and no
// line twice.
func CheckLog(t *testing.T, path string, acknowledged []string) {
	t.Helper()
	stored := make(map[string]bool)
	Must(t, journal.Read(path, func(text string) {
		if stored[text] {
			t.Fatalf("%q is stored twice", text)
		}
		stored[text] = true
	}))
	for _, line := range acknowledged {
		if !stored[line] {
			t.Fatalf("%q was acknowledged, and is not among the log's %d records", line, len(stored))
		}
	}
}

// Tear leaves half a record at the end of the log, as a crash in a write would.
func Tear(t *testing.T, path string) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	Must(t, err)
	defer file.Close()
	_, err = file.WriteString("\x01\x02\x03\x04\x20cut short")
	Must(t, err)
}

// Must ends the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
