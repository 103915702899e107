//go:build linux

package wakebench

import (
	"context"
	"errors"
	"fmt"

	"github.com/wakeup/wakeup/shm"
)

// A Helper describes an extra process that a workload wants, such as a
// standby. Its use of the machine is not counted in the results.
type Helper struct {
	// Name says which process this is, in messages and in ps.
	Name string
	// Arg tells the helper what to do, in whatever form the workload likes.
	Arg string
	// Attach gives the helper the run's segment.
	Attach bool
}

// A HelperWorkload is a Workload that calls [Env.Spawn].
type HelperWorkload interface {
	Workload
	// Help is the helper process's main function. Its context is cancelled by
	// [HelperProcess.Stop].
	Help(ctx context.Context, env *Env, helper Helper) error
}

// A HelperProcess is a running [Helper].
type HelperProcess struct {
	proc *process
	done chan struct{}
	err  error
}

// Spawn re-executes this binary to run the workload's Help method. The helper
// is killed when the calling process ends, however that happens. Its own end
// does not fail the run unless the caller passes it to [Env.Fail].
func (e *Env) Spawn(helper Helper) (*HelperProcess, error) {
	var segment *shm.Segment
	if helper.Attach {
		segment = e.Segment
	}
	open := order{Step: stepOpen, Spec: e.Spec, Role: RoleHelper, Host: NoHost, Helper: helper}
	proc, err := spawn(helper.Name, segment, open)
	if err != nil {
		return nil, err
	}
	h := &HelperProcess{proc: proc, done: make(chan struct{})}
	go func() {
		defer close(h.done)
		var reported error
		exit := proc.listen(func(r reply) { reported = errors.New(r.Error) })
		switch {
		case reported != nil:
			h.err = fmt.Errorf("%s: %w", proc, reported)
		case exit != nil:
			h.err = fmt.Errorf("%s died: %w", proc, exit)
		}
	}()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.helpers = append(e.helpers, h)
	return h, nil
}

// Wait blocks until the helper has exited. It returns nil if Help did, and
// otherwise an error that names the process.
func (h *HelperProcess) Wait() error {
	<-h.done
	return h.err
}

// Stop cancels the helper's context. It does not wait.
func (h *HelperProcess) Stop() { h.proc.send(order{Step: stepStop}) }

// Kill sends SIGKILL, and waits until the helper is gone.
func (h *HelperProcess) Kill() {
	h.proc.kill()
	<-h.done
}
