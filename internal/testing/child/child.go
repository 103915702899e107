//go:build linux

// Package child starts copies of the running binary, for tests and their rigs.
//
// A child plays a [Role]: a function given to [Register], which may be a
// program's main, or a single [Test]. The binary calls [Main] first. [Launch]
// returns a [Process]; [Start] ties one to a test, which it fails on any error.
//
// Every child holds the read end of a pipe, its lifeline, and exits when the
// parent's end closes. Unlike a parent-death signal, that reaches through a
// wrapper and survives a change of user. A stopped child exits once continued.
package child

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Patience is how long a test waits for what must happen before it calls it a hang.
const Patience = time.Minute

const (
	roleVariable = "WAKEUP_TEST_ROLE"
	testPrefix   = "test "
	lifelineFD   = 3 // Options.Files follow it
)

// A Role names what a child does.
type Role string

var (
	roles      = map[Role]func(){}
	dispatched bool // Main has run
	playing    Role // empty unless this process is a child
)

// Register names a role. Call it before [Main]. The child finds its arguments
// in os.Args, and exits with status 0 if play returns.
func Register(name string, play func()) Role {
	roles[Role(name)] = play
	return Role(name)
}

// Test is the role of running t and no other test. Its arguments are flag.Args.
func Test(t *testing.T) Role { return Role(testPrefix + t.Name()) }

// Isolated reports whether this process is a child that plays Test(t).
func Isolated(t *testing.T) bool { return playing == Test(t) }

// Main plays this process's role and exits. It returns if the process is no
// child, or is to run a [Test]. Call it first in TestMain or main.
func Main() {
	dispatched, playing = true, Role(os.Getenv(roleVariable))
	if playing == "" {
		return
	}
	// Neither the role nor the lifeline passes to what the child itself starts.
	os.Unsetenv(roleVariable)
	syscall.CloseOnExec(lifelineFD)
	go func() {
		_, _ = io.Copy(io.Discard, os.NewFile(lifelineFD, "lifeline"))
		os.Exit(1)
	}()
	if !strings.HasPrefix(string(playing), testPrefix) {
		roles[playing]()
		os.Exit(0)
	}
}

// File returns, in a child, the parent's Options.Files[i]. Call it once for each.
func File(i int) *os.File { return os.NewFile(uintptr(lifelineFD+1+i), "inherited") }

// Options says how to start a child. The zero value is valid.
type Options struct {
	Args        []string
	Env         []string   // added to this process's
	Files       []*os.File // see [File]
	Wrapper     []string   // a command, such as strace, that runs its last arguments
	Attr        *syscall.SysProcAttr
	ShareStderr bool          // write to this process's standard error, uncaptured
	Lifetime    time.Duration // if set, when to kill the child; it replaces Patience
}

// Output collects what a process writes. The zero value is ready.
type Output struct {
	mu   sync.Mutex
	text strings.Builder
	grew chan struct{} // if not nil, holds a value after each write
}

// Write appends p, and never blocks on a reader.
func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	select {
	case o.grew <- struct{}{}:
	default:
	}
	return o.text.Write(p)
}

// String returns everything so far.
func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Lines returns the lines that are complete.
func (o *Output) Lines() []string {
	lines := strings.Split(o.String(), "\n")
	return lines[:len(lines)-1]
}

// A Process is a child, or its wrapper. It is reaped as soon as it ends.
type Process struct {
	Stdin          io.WriteCloser
	Stdout, Stderr Output

	cmd      *exec.Cmd
	lifeline *os.File
	ended    chan struct{} // closed once it is reaped and its output is complete
	lines    chan string
	follow   sync.Once
}

// Launch starts a child that plays role.
func Launch(role Role, o Options) (*Process, error) {
	if !dispatched { // the child would run every test, and launch again
		return nil, errors.New("child: TestMain or main has not called child.Main")
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	argv := slices.Concat(o.Wrapper, []string{self})
	if name, ok := strings.CutPrefix(string(role), testPrefix); ok {
		pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(name), "/", "$/^") + "$"
		argv = append(argv, "-test.v", "-test.run="+pattern, "-test.timeout="+(3*Patience).String())
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()

	cmd := exec.Command(argv[0], append(argv[1:], o.Args...)...)
	p := &Process{cmd: cmd, lifeline: ours, ended: make(chan struct{}), lines: make(chan string)}
	p.Stdout.grew = make(chan struct{}, 1)
	// The race detector otherwise idles for a second at exit, and a child that
	// is killed would never fail for its races.
	cmd.Env = slices.Concat(os.Environ(), []string{roleVariable + "=" + string(role), "GORACE=atexit_sleep_ms=0 halt_on_error=1"}, o.Env)
	cmd.ExtraFiles, cmd.SysProcAttr = append([]*os.File{theirs}, o.Files...), o.Attr
	cmd.Stdout, cmd.Stderr = &p.Stdout, &p.Stderr
	if o.ShareStderr {
		cmd.Stderr = os.Stderr
	}
	cmd.WaitDelay = Patience // what the child started may hold its output open
	if p.Stdin, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		ours.Close()
		return nil, err
	}
	go func() {
		if o.Lifetime > 0 {
			defer time.AfterFunc(o.Lifetime, p.Kill).Stop()
		}
		_ = cmd.Wait() // Reap returns the state
		ours.Close()
		close(p.ended)
	}()
	return p, nil
}

// PID returns the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends sig, and does not wait for its effect.
func (p *Process) Signal(sig syscall.Signal) error { return p.cmd.Process.Signal(sig) }

// Lines yields each line of standard output once, and is closed after the last.
func (p *Process) Lines() <-chan string {
	p.follow.Do(func() { go p.sendLines() })
	return p.lines
}

func (p *Process) sendLines() {
	defer close(p.lines)
	for sent, ended := 0, false; !ended; {
		select {
		case <-p.Stdout.grew:
		case <-p.ended:
			ended = true
		}
		for _, line := range p.Stdout.Lines()[sent:] {
			p.lines <- line
			sent++
		}
	}
}

// Ended reports whether Reap would return at once.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Reap waits for the process and its output to end, and returns how it ended.
func (p *Process) Reap() *os.ProcessState {
	<-p.ended
	return p.cmd.ProcessState
}

// Kill returns once the process is dead. It drops what Lines has yet to yield.
func (p *Process) Kill() {
	_ = p.Signal(syscall.SIGKILL) // it may have exited already
	p.lifeline.Close()            // ends a child that outlives its wrapper
	for range p.Lines() {
	}
}

// A Child is a Process that belongs to a test, and is killed when it ends.
type Child struct {
	*Process
	t        testing.TB
	patience time.Duration
}

// Start is [Launch] for a test.
func Start(t testing.TB, role Role, o Options) *Child {
	t.Helper()
	p, err := Launch(role, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	return &Child{p, t, cmp.Or(o.Lifetime, Patience)}
}

// Isolate runs body in a child that runs only the calling test, so body may
// change its process for good.
func Isolate(t *testing.T, body func()) {
	t.Helper()
	if Isolated(t) {
		body()
		return
	}
	c := Start(t, Test(t), Options{})
	state := c.Reap()
	// A child without privileges passes its test and then fails to write
	// coverage data, so the verdict is read from its output.
	if !strings.Contains(c.Stdout.String(), "--- PASS: "+t.Name()+" (") || !state.Success() && testing.CoverMode() == "" {
		t.Fatalf("child did not pass (%v):\n%s%s", state, &c.Stdout, &c.Stderr)
	}
	t.Logf("child:\n%s%s", &c.Stdout, &c.Stderr)
}

// Line returns the child's next line, and fails the test if there is none.
func (c *Child) Line() string {
	c.t.Helper()
	select {
	case line, ok := <-c.Lines():
		if ok {
			return line
		}
		c.fail("ended before its next line: " + c.Reap().String())
	case <-time.After(c.patience):
		c.fail("hangs")
	}
	return ""
}

// Expect fails the test unless the child's next line is want.
func (c *Child) Expect(want string) {
	c.t.Helper()
	if got := c.Line(); got != want {
		c.t.Fatalf("child said %q, want %q", got, want)
	}
}

// Await returns once done, which it polls, reports true.
func (c *Child) Await(what string, done func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(c.patience); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			c.fail("never saw " + what)
		}
	}
}

// Said waits for pattern on standard error, and returns its last submatch.
func (c *Child) Said(pattern string) string {
	c.t.Helper()
	var match []string
	re := regexp.MustCompile(pattern)
	c.Await(pattern, func() bool {
		match = re.FindStringSubmatch(c.Stderr.String())
		return match != nil
	})
	return match[len(match)-1]
}

// AwaitLines returns once the child has printed n lines in all.
func (c *Child) AwaitLines(n int) {
	c.t.Helper()
	c.Await(fmt.Sprint(n, " lines"), func() bool { return strings.Count(c.Stdout.String(), "\n") >= n })
}

// Send writes lines to the child's standard input.
func (c *Child) Send(lines ...string) *Child {
	c.t.Helper()
	_, err := io.WriteString(c.Stdin, strings.Join(lines, "\n")+"\n")
	c.check(err)
	return c
}

// Stop returns once the child is stopped.
func (c *Child) Stop() {
	c.t.Helper()
	c.check(c.Signal(syscall.SIGSTOP))
	err := error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		err = unix.Waitid(unix.P_PID, c.PID(), new(unix.Siginfo), unix.WSTOPPED, nil)
	}
	c.check(err)
}

// Continue undoes Stop.
func (c *Child) Continue() { c.check(c.Signal(syscall.SIGCONT)) }

// Exits ends the child's input, and fails the test unless it exits with status,
// which is -1 for death by a signal.
func (c *Child) Exits(status int) *Child {
	c.t.Helper()
	c.Stdin.Close()
	hang := time.AfterFunc(c.patience, func() { _ = c.Signal(syscall.SIGQUIT) }) // for its stacks
	if state := c.Reap(); !hang.Stop() {
		c.fail("hangs")
	} else if state.ExitCode() != status {
		c.fail(fmt.Sprintf("%v, want status %d", state, status))
	}
	return c
}

// Wait fails the test unless the child exits with status 0.
func (c *Child) Wait() { c.t.Helper(); c.Exits(0) }

func (c *Child) check(err error) {
	c.t.Helper()
	if err != nil {
		c.fail(err.Error())
	}
}

func (c *Child) fail(why string) {
	c.t.Helper()
	c.t.Fatalf("child %q: %s\n%s", c.cmd.Args[1:], why, &c.Stderr)
}
