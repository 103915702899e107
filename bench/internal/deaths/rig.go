//go:build linux

package deaths

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/wakeup/wakeup/cmd/bench/internal/proc"
	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/internal/testing/child"
)

// Survivors is how many processes wait behind the victim. A segment has four
// listeners for deaths, so the victim is one of them.
const Survivors = 3

// A Rig is a lock, its holder, and the processes that outlive every holder.
type Rig struct {
	site              site
	victim            *child.Process
	survivors, idlers []*child.Process
}

// Start sets up a rig with that many idle processes besides. The caller must
// have called [child.Main].
func Start(ctx context.Context, subject Subject, idlers int) (*Rig, error) {
	site, err := subject()
	if err != nil {
		return nil, err
	}
	r := &Rig{site: site}
	if err := r.populate(ctx, idlers); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// populate starts the idlers last, so that none of them is among the listeners.
func (r *Rig) populate(ctx context.Context, idlers int) (err error) {
	if r.victim, err = r.site.start(ctx, holder); err != nil {
		return err
	}
	if r.survivors, err = r.site.startAll(ctx, survivor, Survivors); err != nil {
		return err
	}
	r.idlers, err = r.site.startAll(ctx, idler, idlers)
	return err
}

// Kill blocks the survivors, kills the holder at a random moment within spread,
// and replaces it. It returns how long the last survivor took.
func (r *Rig) Kill(ctx context.Context, spread time.Duration) (last time.Duration, err error) {
	for _, p := range r.survivors {
		if err := block(ctx, p); err != nil {
			return 0, fmt.Errorf("block a survivor: %w", err)
		}
	}
	if err := sleep(ctx, rand.N(spread)); err != nil {
		return 0, err
	}
	killed := wakebench.Now()
	if err := r.victim.Signal(syscall.SIGKILL); err != nil {
		return 0, fmt.Errorf("kill the holder: %w", err)
	}
	delays := make([]time.Duration, Survivors)
	for i, p := range r.survivors {
		if delays[i], err = delaySince(ctx, p, killed); err != nil {
			return 0, fmt.Errorf("a survivor: %w", err)
		}
	}
	r.victim.Kill()
	// Not before now: attaching may look for the dead, and so help the survivors.
	r.victim, err = r.site.start(ctx, holder)
	return slices.Max(delays), err
}

func block(ctx context.Context, p *child.Process) error {
	if _, err := fmt.Fprintln(p.Stdin); err != nil {
		return err
	}
	if _, err := proc.NextLine(ctx, p); err != nil {
		return err
	}
	return awaitAsleep(ctx, p)
}

func delaySince(ctx context.Context, p *child.Process, killed int64) (time.Duration, error) {
	line, err := proc.NextLine(ctx, p)
	if err != nil {
		return 0, err
	}
	through, err := strconv.ParseInt(line, 10, 64)
	if err == nil && through <= killed {
		err = fmt.Errorf("it got through %v before the kill", time.Duration(killed-through))
	}
	return time.Duration(through - killed), err
}

// Close ends every process and removes the lock. It fails if an idler had
// ended, since the crowd was then smaller than stated.
func (r *Rig) Close() (err error) {
	if i := slices.IndexFunc(r.idlers, (*child.Process).Ended); i >= 0 {
		err = fmt.Errorf("an idle process ended: %v", r.idlers[i].Reap())
	}
	all := slices.Concat(r.idlers, r.survivors)
	if r.victim != nil {
		all = append(all, r.victim)
	}
	proc.KillAll(all)
	return errors.Join(err, r.site.remove())
}
