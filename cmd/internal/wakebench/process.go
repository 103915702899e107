//go:build linux

package wakebench

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/shm"
)

// A process is a re-execution of this binary, seen from its parent.
type process struct {
	name    string
	cmd     *exec.Cmd
	control *os.File
	reaped  func() error
}

// spawn starts a child that dies with this process, and sends its first order.
// The segment may be nil. The child's own children inherit the variables in env.
func spawn(name string, seg *shm.Segment, open order, env ...string) (*process, error) {
	var segment *os.File
	if seg != nil {
		var err error
		if segment, err = seg.File(); err != nil {
			return nil, fmt.Errorf("start %s: %w", name, err)
		}
		defer segment.Close()
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("start %s: socketpair: %w", name, err)
	}
	// Our end joins the poller, so that a thousand children cost no threads.
	// The child's end blocks, so that its scheduler has nothing to poll.
	_ = unix.SetNonblock(pair[0], true) // cannot fail on a new socket
	ours, theirs := os.NewFile(uintptr(pair[0]), "control"), os.NewFile(uintptr(pair[1]), "control")
	defer theirs.Close()

	cmd := Self(context.Background(), name, append([]string{childEnv + "=1"}, env...)...) // the name is only for ps
	cmd.Stderr, cmd.ExtraFiles = os.Stderr, []*os.File{theirs, segment}
	if err := StartSelf(cmd); err != nil {
		ours.Close()
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	p := &process{name: name, cmd: cmd, control: ours, reaped: sync.OnceValue(cmd.Wait)}
	p.send(open)
	return p, nil
}

// Self returns a command for [StartSelf] that runs this binary with one argument and
// more variables.
func Self(ctx context.Context, arg string, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", arg)
	cmd.Args[0], cmd.Env = os.Args[0], append(os.Environ(), env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// StartSelf starts a child that dies with this process.
func StartSelf(cmd *exec.Cmd) error {
	started := make(chan error)
	lastingThread() <- func() { started <- cmd.Start() }
	return <-started
}

// lastingThread runs functions on a thread that never exits. The kernel sends
// the parent-death signal when the forking thread ends, not its process.
var lastingThread = sync.OnceValue(func() chan<- func() {
	calls := make(chan func())
	go func() {
		runtime.LockOSThread()
		for call := range calls {
			call()
		}
	}()
	return calls
})

func (p *process) String() string { return fmt.Sprintf("%s (pid %d)", p.name, p.cmd.Process.Pid) }

// send ignores failure: that means the child is gone, which listen reports.
func (p *process) send(o order) { _ = json.NewEncoder(p.control).Encode(o) }

// listen passes on each reply until the child has exited, and returns how it
// did.
func (p *process) listen(deliver func(reply)) error {
	for replies := json.NewDecoder(p.control); ; {
		var r reply
		if replies.Decode(&r) != nil {
			p.control.Close()
			return p.reaped()
		}
		deliver(r)
	}
}

// kill is harmless once the child has exited.
func (p *process) kill() { _ = p.cmd.Process.Kill() }
