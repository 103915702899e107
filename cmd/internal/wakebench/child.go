//go:build linux

package wakebench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/hook"
	"github.com/wakeup/wakeup/shm"
)

// RunIfChild returns at once, unless the runner started this process. Then it
// plays its part in one of the workloads, and exits.
func RunIfChild(workloads ...Workload) {
	if os.Getenv(childEnv) == "" {
		return
	}
	_ = os.Unsetenv(childEnv)   // a program that the workload starts is no child of the runner's
	signal.Ignore(os.Interrupt) // Ctrl-C reaches the whole group; the supervisor acts on it
	unix.CloseOnExec(controlFD)

	control := os.NewFile(controlFD, "control")
	c := &child{orders: json.NewDecoder(control), replies: json.NewEncoder(control)}
	if err := c.run(context.Background(), workloads); err != nil {
		c.fail(err)
	}
	os.Exit(0)
}

// A child is a leader, worker or helper, seen from inside.
type child struct {
	orders *json.Decoder

	mu      sync.Mutex
	replies *json.Encoder

	env      *Env
	instance Instance
	load     load        // nil without clients
	lead     *leadership // nil except in the leader
}

func (c *child) reply(r reply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.replies.Encode(r) != nil {
		os.Exit(1) // the parent is gone
	}
}

func (c *child) fail(err error) {
	c.reply(reply{Error: err.Error(), FailedAt: Now()})
	os.Exit(1)
}

func (c *child) run(ctx context.Context, workloads []Workload) error {
	var open order
	if err := c.orders.Decode(&open); err != nil {
		fmt.Fprintf(os.Stderr, "%s is set, but no supervisor started this process\n", childEnv)
		return err
	}
	if want := open.Spec.CPUs; want > 0 && runtime.NumCPU() != want {
		return fmt.Errorf("started on %d processors, and not on the %d of --cpus", runtime.NumCPU(), want)
	}
	workload, err := workloadNamed(workloads, open.Spec.Workload)
	if err != nil {
		return err
	}
	c.env = &Env{Spec: open.Spec, Mode: modeNamed(open.Spec.Mode), Role: open.Role, Host: open.Host, fail: c.fail}
	if p := open.Spec.ShortSubmits; p > 0 {
		hook.SetRingFaults(hook.ShortCounts(uint64(open.Host), p))
	}
	if open.Role != RoleHelper || open.Helper.Attach {
		if err := c.attach(); err != nil {
			return err
		}
	}
	if open.Role == RoleHelper {
		err = c.help(ctx, workload, open.Helper)
	} else {
		err = c.obey(ctx, workload)
	}
	if err != nil {
		return err
	}
	if err := c.env.close(); err != nil || c.env.Segment == nil {
		return err
	}
	return c.env.Segment.Close()
}

func workloadNamed(workloads []Workload, name string) (Workload, error) {
	for _, w := range workloads {
		if w.Traits().Name == name {
			return w, nil
		}
	}
	return nil, fmt.Errorf("workload %q was not given to RunIfChild", name)
}

func (c *child) attach() (err error) {
	file := os.NewFile(segmentFD, "segment")
	defer file.Close()
	if c.env.Segment, err = shm.Inherit(file); err != nil {
		return err
	}
	c.env.board, err = openBoard(c.env.Segment, c.env.Spec)
	return err
}

func (c *child) help(ctx context.Context, workload Workload, helper Helper) error {
	w, ok := workload.(HelperWorkload)
	if !ok {
		return fmt.Errorf("workload %s has no helpers", workload.Traits().Name)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		_ = c.orders.Decode(new(order)) // any order, or the end of them, means stop
		stop()
	}()
	return ignoreCancel(ctx, w.Help(ctx, c.env, helper))
}

// ignoreCancel drops an error that only says that ctx was cancelled.
func ignoreCancel(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// obey follows the supervisor's orders up to the last.
func (c *child) obey(ctx context.Context, workload Workload) error {
	if err := c.open(ctx, workload); err != nil {
		return err
	}
	c.reply(reply{Step: stepOpen})
	for {
		var o order
		if err := c.orders.Decode(&o); err != nil {
			return err
		}
		r := reply{Step: o.Step}
		var err error
		switch o.Step {
		case stepReady:
			err = c.lead.Ready(ctx)
		case stepStart:
			if c.load != nil {
				c.load.start()
			}
		case stepMark:
			if r.Usage, err = readUsage(); c.lead != nil {
				c.lead.mark()
			}
		case stepDrain:
			go c.drain() // may hang, and the watchdog will then have questions
			continue
		case stepDescribe:
			for _, client := range o.Clients {
				r.States = append(r.States, c.lead.describe(client))
			}
		case stepStop:
			r.Figures, r.Backend, err = c.lead.stop()
		case stepFinish:
			return c.finish()
		}
		if err != nil {
			return err
		}
		c.reply(r)
	}
}

func (c *child) open(ctx context.Context, workload Workload) (err error) {
	if c.instance, err = workload.Open(c.env); err != nil {
		return err
	}
	if c.env.Role == RoleLeader {
		if c.lead, err = startLeading(ctx, c.env, c.instance); err != nil {
			return err
		}
	}
	if c.env.Host != NoHost {
		c.load, err = newLoad(ctx, c.env, c.instance, workload.Traits())
	}
	return err
}

func (c *child) drain() {
	if c.load != nil {
		c.load.wait()
	}
	c.reply(reply{Step: stepDrain})
}

func (c *child) finish() error {
	r := reply{Step: stepFinish}
	if c.load != nil {
		sampler, err := c.load.close()
		if err != nil {
			return err
		}
		r.Latency, r.Wake = samplesOf(sampler.latency), samplesOf(sampler.wake)
	}
	if err := c.instance.Close(); err != nil {
		return err
	}
	c.reply(r)
	return nil
}
