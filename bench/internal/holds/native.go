//go:build linux

package holds

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/wakeup/wakeup/cmd/bench/internal/proc"
	"github.com/wakeup/wakeup/cmd/bench/internal/sysv"
)

// A Kind is a lock or a semaphore that the C program knows.
type Kind string

// The locks are glibc's, and process-shared. A mutex admits its readers one by one.
const (
	RobustMutex  Kind = "robust"
	PlainMutex   Kind = "plain"
	RWLock       Kind = "rwlock"
	WritersFirst Kind = "rwlock-writers"
	SystemV      Kind = "sysv"
)

// Native is the path of the program from glibc.BuildHolds.
type Native string

// Subject runs each caller as a thread of the program.
func (n Native) Subject(kind Kind) Subject {
	return func(c Crowd) (site, error) {
		id, remove, err := kind.create(c.Permits)
		return site{role: proc.Exec, program: []string{string(n), string(kind), id, "work"}, remove: remove}, err
	}
}

// Pairs returns how many times a second one thread takes and releases.
func (n Native) Pairs(ctx context.Context, kind Kind, mode Mode, d time.Duration) (perSec float64, err error) {
	id, remove, err := kind.create(1)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, remove()) }()
	out, err := exec.CommandContext(ctx, string(n), string(kind), id, "pairs", string(mode), fmt.Sprint(d.Nanoseconds())).CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("%w: %s", err, out)
	}
	return strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
}

// create makes what the program does not: a semaphore, which it would leak if killed.
func (k Kind) create(permits int) (id string, remove func() error, err error) {
	if k != SystemV {
		return "-1", nothing, nil
	}
	s, err := sysv.New(permits)
	return s.String(), s.Remove, err
}
