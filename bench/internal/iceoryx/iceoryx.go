//go:build linux

package iceoryx

import (
	"bufio"
	"context"
	_ "embed" // for the source
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/wakeup/wakeup/cmd/bench/internal/proc"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

//go:embed src/calls.c
var source string

// pools replaces RouDi's default, which takes far longer to set up than a run lasts.
const pools = `[general]
version = 1
[[segment]]
[[segment.mempool]]
size = 256
count = 1024
`

// A Wait is what a side does while it has nothing to take.
type Wait string

// The ways.
const (
	Polling  Wait = "poll"
	Sleeping Wait = "sleep"
)

// A Program is the compiled client and server.
type Program struct{ path, config string }

// Build compiles the program into dir.
func Build(ctx context.Context, dir string) (Program, error) {
	headers, _ := filepath.Glob("/usr/include/iceoryx/v2.0.*") // the pattern is sound
	if len(headers) == 0 {
		return Program{}, errors.New("no headers of iceoryx 2.0: install iceoryx and libiceoryx-binding-c-dev")
	}
	p := Program{filepath.Join(dir, "iceoryx-calls"), filepath.Join(dir, "roudi.toml")}
	if err := proc.Compile(ctx, source, p.path, "-isystem", headers[0], "-liceoryx_binding_c"); err != nil {
		return Program{}, err
	}
	return p, os.WriteFile(p.config, []byte(pools), 0o600)
}

// Run does one run, under a RouDi of its own. A machine can have only one, so it fails beside another.
func (p Program) Run(ctx context.Context, wait Wait, warmup, window time.Duration) (figures result.Figures, err error) {
	runtime.LockOSThread() // RouDi's signal comes when the forking thread ends
	defer runtime.UnlockOSThread()
	stop, err := p.startRouDi(ctx)
	if err != nil {
		return figures, err
	}
	defer func() { err = errors.Join(err, stop()) }()
	ns := func(d time.Duration) string { return strconv.FormatInt(d.Nanoseconds(), 10) }
	err = proc.Measure(ctx, warmup+window, &figures, p.path, string(wait), ns(warmup), ns(window))
	return figures, err
}

// startRouDi ends it only with SIGTERM, after which it removes its files.
func (p Program) startRouDi(ctx context.Context) (stop func() error, err error) {
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "iox-roudi", "--config-file", p.config, "--log-level", "error")
	var complaints strings.Builder
	cmd.Stderr, cmd.SysProcAttr = &complaints, &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if strings.Contains(lines.Text(), "ready for clients") {
			return func() error { return errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()) }, nil
		}
	}
	err = cmd.Wait()
	return nil, errors.Join(fmt.Errorf("iox-roudi did not start: %s", strings.TrimSpace(complaints.String())), err)
}
