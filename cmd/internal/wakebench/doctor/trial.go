//go:build linux

package doctor

// A seccomp filter may kill whoever makes a call, and only making the call
// shows whether it will. Under a filter, each trial is therefore left to a child
// process, which writes the name of its thread and then its finding.

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
)

const (
	trialEnv = "WAKEBENCH_TRIAL"
	patience = 30 * time.Second // for a child that neither answers nor dies
)

// A trial does something as the library would.
type trial struct {
	name     string
	try      func(scratch string) finding // scratch is a free path in /dev/shm
	ifKilled string                       // the remedy
}

var trials = []trial{namedTrial, anonymousTrial, descriptorTrial, noticeTrial, ringTrial, writeTrial, pickTrial}

// RunIfTrial returns at once, unless [Write] started this process. Then it makes
// one trial, and exits.
func RunIfTrial() {
	name := os.Getenv(trialEnv)
	for _, t := range trials {
		if t.name == name {
			t.answer(os.Args[len(os.Args)-1])
			os.Exit(0)
		}
	}
}

func (t trial) answer(scratch string) {
	signal.Ignore(os.Interrupt)                          // Ctrl-C is no finding
	_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}) // nor is a core file wanted
	runtime.LockOSThread()
	thread, _ := os.Readlink("/proc/thread-self")
	fmt.Println(thread)
	_ = json.NewEncoder(os.Stdout).Encode(t.try(scratch)) // the parent notices silence
}

func (t trial) run() finding {
	scratch := "/dev/shm/wakebench-doctor-" + rand.Text()
	defer os.Remove(scratch) // however far the trial got
	if !filtered() {
		return t.try(scratch)
	}
	f, err := t.inChild(scratch)
	if err != nil {
		return finding{unknown, "the trial needs a process of its own: " + err.Error(),
			"mount /proc, let the seccomp filter allow clone and execve, and leave room under the task limit"}
	}
	return f
}

func (t trial) inChild(scratch string) (f finding, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var stderr strings.Builder
	cmd := wakebench.Self(ctx, scratch, trialEnv+"="+t.name, "GOTRACEBACK=none")
	cmd.Stderr = &stderr
	pipe, err := cmd.StdoutPipe()
	if err == nil {
		err = wakebench.StartSelf(cmd)
	}
	if err != nil {
		return f, err
	}

	stdout := bufio.NewReader(pipe)
	thread, _ := stdout.ReadString('\n')
	if thread = strings.TrimSpace(thread); thread != "" {
		go func() {
			awaitEnd(ctx, thread)
			cancel() // its process would wait for ever
		}()
	}
	silence := json.NewDecoder(stdout).Decode(&f)
	exit := cmd.Wait()
	if silence == nil {
		return f, nil
	}

	complaint, _, _ := strings.Cut(stderr.String(), "\n")
	switch by := killedBy(exit); {
	case by == syscall.SIGSYS, strings.HasPrefix(complaint, "SIGSYS"): // Go catches a filter's trap, and exits
		return finding{fatal, "a seccomp filter kills the process that tries", t.ifKilled}, nil
	case by == syscall.SIGKILL && errors.Is(ctx.Err(), context.Canceled):
		return finding{fatal, "a seccomp filter kills the thread that tries, and the program hangs", t.ifKilled}, nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return finding{unknown, fmt.Sprint("the trial did not end in ", patience), ""}, nil
	case complaint != "":
		return f, errors.New(complaint)
	}
	return f, cmp.Or(exit, silence)
}

// awaitEnd polls, because nothing announces the end of one thread. A process's
// first thread stays as a zombie; any other vanishes.
func awaitEnd(ctx context.Context, thread string) {
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		status, err := os.ReadFile("/proc/" + thread + "/status")
		if errors.Is(err, os.ErrNotExist) || bytes.Contains(status, []byte("\nState:\tZ")) {
			return
		}
	}
}

// killedBy returns the signal that ended a child, or -1.
func killedBy(exit error) syscall.Signal {
	if e, ok := errors.AsType[*exec.ExitError](exit); ok {
		return e.Sys().(syscall.WaitStatus).Signal()
	}
	return -1
}
