//go:build linux

package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/pipeline"
)

// A role is a process's argv[0], so ps shows who is who.
type role string

const (
	workerRole role = "kvserver: worker"
	writerRole role = "kvserver: writer"
)

var roles = map[role]func(context.Context, options, *pipeline.Pipeline) error{workerRole: runWorker, writerRole: runWriter}

func ownRole() role { return role(os.Args[0]) }

// A child inherits its binary as descriptor 3 and its listener as 4, and prints
// ready once its predecessor may stop. A parent may be of an earlier release.
const ready = "ready\n"

func inheritedListener() *os.File { return os.NewFile(4, "listener") }

func runChild(ctx context.Context, opts options) error {
	_ = os.WriteFile("/proc/self/comm", []byte(strings.Replace(string(ownRole()), "server:", "", 1)), 0) // for wakestat; it would be "3"
	opts.generation, _ = strconv.Atoi(os.Getenv("KVSERVER_GENERATION"))
	requests, err := pipeline.OpenFile(os.Getenv("KVSERVER_SEGMENT"), pipelineConfig(opts))
	if err != nil {
		return err
	}
	defer requests.Close()
	return roles[ownRole()](ctx, opts, requests)
}

// A child is a place that the parent keeps filled with a process.
type child struct {
	name     string
	role     role
	listener *os.File
	stop     func() // returns once the process has ended
}

func newChildren(n int, as role, listener *os.File) (children []*child) {
	for i := range n {
		children = append(children, &child{fmt.Sprint(strings.TrimPrefix(string(as), "kvserver: "), " ", i), as, listener, func() {}})
	}
	return children
}

func stopAll(children []*child) {
	var stopping sync.WaitGroup
	for _, c := range children {
		stopping.Go(c.stop)
	}
	stopping.Wait()
}

// replaceAll gives each child in turn a new process, and stops the old one once that is ready.
func replaceAll(ctx context.Context, opts options, children []*child) (err error) {
	path := "/proc/self/exe"
	if opts.generation > 0 {
		if path, err = exec.LookPath(os.Args[0]); err != nil {
			return err
		}
	}
	// Whatever is put at the path later, a child that dies is started from this file.
	binary, err := os.OpenFile(path, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	for _, c := range children {
		life, cancel := context.WithCancel(context.Background())
		started, ended := make(chan bool, 1), make(chan struct{})
		go func() { c.supervise(life, opts, binary, started); close(ended) }()
		stop, ok := func() { cancel(); <-ended }, false
		select {
		case ok = <-started:
		case <-ctx.Done():
		case <-time.After(time.Minute):
		}
		if !ok {
			stop()
			return cmp.Or(ctx.Err(), fmt.Errorf("%s did not become ready", c.name))
		}
		c.stop()
		c.stop = stop
	}
	return nil
}

// supervise keeps one process running until ctx ends, and reports whether the first
// became ready. The process then gets SIGTERM, and SIGKILL if it is slow or the parent dies.
func (c *child) supervise(ctx context.Context, opts options, binary *os.File, started chan<- bool) {
	runtime.LockOSThread() // Pdeathsig follows the thread
	defer runtime.UnlockOSThread()
	for first := true; ctx.Err() == nil; first = false {
		cmd := exec.CommandContext(ctx, "/proc/self/fd/3", os.Args[1:]...)
		cmd.Args[0], cmd.Stderr, cmd.ExtraFiles = string(c.role), os.Stderr, []*os.File{binary, c.listener}
		cmd.Env = append(os.Environ(), "KVSERVER_SEGMENT="+opts.segment, fmt.Sprint("KVSERVER_GENERATION=", opts.generation))
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		cmd.WaitDelay = opts.linger() + opts.timeout + time.Second
		begun, line := time.Now(), ""
		stdout, err := cmd.StdoutPipe()
		if err = cmp.Or(err, cmd.Start()); err == nil {
			log.Printf("%s is process %d", c.name, cmd.Process.Pid)
			line, _ = bufio.NewReader(stdout).ReadString('\n')
		}
		if first {
			started <- line == ready
		}
		if err != nil {
			log.Printf("%s cannot start: %v", c.name, err)
		} else {
			_ = cmd.Wait() // the state says more
			log.Printf("%s ended: %v", c.name, cmd.ProcessState)
		}

		// One that failed by itself is likelier to fail again than one that was killed.
		interval := 100 * time.Millisecond
		if err != nil || cmd.ProcessState.ExitCode() > 0 {
			interval = time.Second
		}
		select {
		case <-ctx.Done():
		case <-time.After(interval - time.Since(begun)):
		}
	}
}
