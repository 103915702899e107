package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"time"
)

// unmutatedLimit ends tests that hang without any mutant.
const unmutatedLimit = 5 * time.Minute

// A runner builds and runs test binaries. It is safe for concurrent use.
type runner struct {
	ctx      context.Context
	root     string // the module
	dir      string // for overlays and binaries
	grace    time.Duration
	building chan struct{} // a semaphore, so that builds leave tests some processor time

	originals memo[string]        // the unmutated test binary of each package
	baselines memo[time.Duration] // of each selection of tests
}

func newRunner(ctx context.Context, root, dir string, grace time.Duration) *runner {
	return &runner{ctx: ctx, root: root, dir: dir, grace: grace, building: make(chan struct{}, runtime.GOMAXPROCS(0))}
}

// A memo computes each key's value once.
type memo[T any] struct{ calls sync.Map }

func (m *memo[T]) get(key string, compute func() (T, error)) (T, error) {
	call, _ := m.calls.LoadOrStore(key, sync.OnceValues(compute))
	return call.(func() (T, error))()
}

// try returns the name of the test that catches m.
func (r *runner) try(m mutant) (string, error) {
	pkg, tests, _ := strings.Cut(m.tests, " ")
	original, err := r.originals.get(pkg, func() (string, error) {
		dir, err := os.MkdirTemp(r.dir, "original")
		if err != nil {
			return "", err
		}
		return r.buildTests(pkg, dir, nil)
	})
	if err != nil {
		return "", fmt.Errorf("%w:\n%w", errBaseline, err)
	}
	baseline, err := r.baselines.get(m.tests, func() (time.Duration, error) {
		o := r.test(original, pkg, tests, nil, unmutatedLimit)
		if !o.passed {
			return 0, o.because(errBaseline)
		}
		if !passedTest.MatchString(o.output) || strings.Contains(o.output, "no tests to run") {
			return 0, fmt.Errorf("%w: %q runs no test", errBaseline, m.tests)
		}
		return o.took, nil
	})
	if err != nil {
		return "", err
	}

	dir, env, err := r.overlay(m)
	defer os.RemoveAll(dir)
	if err != nil {
		return "", err
	}
	mutated, err := r.buildTests(pkg, dir, env)
	if err != nil {
		return "", fmt.Errorf("%w:\n%w", errBuild, err)
	}
	return trial{
		baseline: baseline,
		grace:    r.grace,
		mutated:  func(limit time.Duration) outcome { return r.test(mutated, pkg, tests, env, limit) },
		control: func(test string) outcome {
			if test == "" {
				return r.test(original, pkg, tests, nil, unmutatedLimit)
			}
			return r.test(original, pkg, "^"+strings.ReplaceAll(regexp.QuoteMeta(test), "/", "$/^")+"$", nil, unmutatedLimit)
		},
	}.judge()
}

// compile builds only the package that m changes.
func (r *runner) compile(m mutant) (string, error) {
	dir, env, err := r.overlay(m)
	defer os.RemoveAll(dir)
	if err != nil {
		return "", err
	}
	if err := r.build(env, "build", "-tags=pausepoints", "-o", os.DevNull, "./"+filepath.Dir(m.file)); err != nil {
		return "", fmt.Errorf("%w:\n%w", errBuild, err)
	}
	return "builds", nil
}

// overlay writes m to a new directory, and returns the variables under which the
// go command uses it. So a program that a test builds has it too.
func (r *runner) overlay(m mutant) (dir string, env []string, err error) {
	source, err := m.source(r.root)
	if err != nil {
		return "", nil, fmt.Errorf("%w: %w", errBuild, err)
	}
	original, err := filepath.Abs(filepath.Join(r.root, m.file))
	if err != nil {
		return "", nil, err
	}
	if dir, err = os.MkdirTemp(r.dir, "mutant"); err != nil {
		return "", nil, err
	}
	mutated, overlay := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {original: mutated}})
	err = errors.Join(err, os.WriteFile(mutated, []byte(source), 0o600), os.WriteFile(overlay, replace, 0o600))
	return dir, []string{"GOFLAGS=" + os.Getenv("GOFLAGS") + " -overlay=" + overlay}, err
}

// buildTests takes most of a mutant's time, so it leaves out debugging information.
// It does not optimize the hostile tests, which count no allocations and build the most.
func (r *runner) buildTests(pkg, dir string, env []string) (binary string, err error) {
	binary = filepath.Join(dir, filepath.Base(pkg)+".test")
	gcflags := "-gcflags=./...=-dwarf=false"
	if filepath.Base(pkg) == "hostile" {
		gcflags += " -N -l"
	}
	return binary, r.build(env, "test", "-c", "-tags=pausepoints", "-vet=off", gcflags, "-ldflags=-s", "-o", binary, pkg)
}

func (r *runner) build(env []string, args ...string) error {
	r.building <- struct{}{}
	defer func() { <-r.building }()
	cmd := command(r.ctx, r.root, env, "go", args...)
	cmd.Env = append(cmd.Env, "GOGC=400") // the compiler is short-lived, and collects less
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s%w", out, err)
	}
	return nil
}

var (
	startedTest = regexp.MustCompile(`(?m)^=== (?:RUN|CONT) +(\S+)`)
	passedTest  = regexp.MustCompile(`(?m)^--- PASS: `)
	failedTest  = regexp.MustCompile(`(?m)^ *--- FAIL: (\S+)`)
)

// test runs the tests of a binary that match pattern, and kills it at the limit.
func (r *runner) test(binary, pkg, pattern string, env []string, limit time.Duration) outcome {
	ctx, cancel := context.WithTimeout(r.ctx, limit)
	defer cancel()
	cmd := command(ctx, filepath.Join(r.root, pkg), env, binary, "-test.v", "-test.failfast", "-test.run="+pattern)
	began := time.Now()
	out, err := cmd.CombinedOutput()
	o := outcome{passed: cmd.ProcessState != nil && cmd.ProcessState.Success(), took: time.Since(began), output: string(out)}
	if o.passed {
		return o
	}
	o.hung, o.output = ctx.Err() != nil, fmt.Sprint(o.output, err)
	names := failedTest.FindAllStringSubmatch(o.output, -1)
	if names == nil {
		names = startedTest.FindAllStringSubmatch(o.output, -1)
	}
	if names != nil {
		o.test = names[len(names)-1][1]
	}
	return o
}

func command(ctx context.Context, dir string, env []string, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	cmd.WaitDelay = time.Second // a child may hold the output open
	killAsGroup(cmd)
	return cmd
}
