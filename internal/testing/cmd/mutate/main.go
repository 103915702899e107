// Mutate shows that the tests can fail. It takes each recheck or ordering step
// out of the protocols in turn, through a build overlay that leaves the source
// alone, and prints the test that notices. It fails unless every mutant is caught.
//
// Run it from the module's root. An argument selects mutants by regular expression.
//
// A mutant is caught only if these four runs end so, in this order:
//
//  1. Its tests pass without it. This is the baseline.
//  2. They fail with it, or hang: they take ten times as long, and ten seconds more.
//  3. The test that failed passes without it. This is the control.
//  4. They fail or hang with it again. A control that was slow raises the limit.
//
// Building is not timed, and a mutant that does not build is an error.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

func main() {
	// A mutant that hangs is idle, so there are more jobs than processors.
	jobs := flag.Int("j", 3*runtime.GOMAXPROCS(0), "how many mutants to try at once")
	buildOnly := flag.Bool("build", false, "only check that each mutant compiles")
	flag.Parse()
	if err := run(strings.Join(flag.Args(), " "), *jobs, *buildOnly); err != nil {
		fmt.Fprintln(os.Stderr, "mutate:", err)
		os.Exit(1)
	}
}

func run(pattern string, jobs int, buildOnly bool) error {
	if jobs < 1 {
		return fmt.Errorf("-j %d is out of range: use 1 or more", jobs)
	}
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return err
	}
	chosen := slices.DeleteFunc(slices.Clone(mutants), func(m mutant) bool { return !wanted.MatchString(m.name) })
	if len(chosen) == 0 {
		return fmt.Errorf("no mutant's name matches %q", pattern)
	}
	dir, err := os.MkdirTemp("", "mutate")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	r := newRunner(ctx, ".", dir, 10*time.Second)
	if buildOnly {
		return tryAll(ctx, chosen, jobs, r.compile, os.Stdout)
	}
	return tryAll(ctx, chosen, jobs, r.try, os.Stdout)
}

// tryAll prints each mutant's verdict as soon as it is known.
func tryAll(ctx context.Context, chosen []mutant, jobs int, try func(mutant) (string, error), out io.Writer) error {
	var (
		running  sync.WaitGroup
		printing sync.Mutex
		busy     = make(chan struct{}, jobs)
		failures = make([]error, len(chosen))
	)
	for i, m := range chosen {
		if busy <- struct{}{}; ctx.Err() != nil {
			break
		}
		running.Go(func() {
			defer func() { <-busy }()
			verdict, err := try(m)
			if ctx.Err() != nil {
				return // the interrupt ended its tests
			}
			if err != nil {
				failures[i] = fmt.Errorf("%s: %w", m.name, err)
				reason, _, _ := strings.Cut(err.Error(), "\n")
				verdict = "NOT CAUGHT: " + strings.TrimSuffix(reason, ":")
			}
			printing.Lock()
			defer printing.Unlock()
			fmt.Fprintf(out, "%-62s %s\n", m.name, verdict)
		})
	}
	running.Wait()
	return errors.Join(errors.Join(failures...), ctx.Err())
}

// A mutant is a file with one step spoiled.
type mutant struct {
	name  string
	file  string
	tests string   // a package and a pattern for go test -run
	edits []string // pairs of old and new text; each old occurs once
}

func (m mutant) source(root string) (string, error) {
	original, err := os.ReadFile(filepath.Join(root, m.file))
	source := string(original)
	for i := 0; err == nil && i < len(m.edits); i += 2 {
		if n := strings.Count(source, m.edits[i]); n != 1 {
			err = fmt.Errorf("%s has %q %d times", m.file, m.edits[i], n)
		}
		source = strings.Replace(source, m.edits[i], m.edits[i+1], 1)
	}
	return source, err
}
