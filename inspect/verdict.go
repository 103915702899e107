package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/readout"
)

// How long something must have lasted to be worth a verdict, if its process can run.
const (
	longHold        = time.Second
	longTransaction = 10 * time.Second
)

func (r *Report) verdicts(unfinished bool) []string {
	verdicts := []string{}
	switch {
	case r.Stale && unfinished:
		return append(verdicts, "The segment is stale: its creator did not finish setting it up, and the next to start will make it again.")
	case r.Stale:
		verdicts = append(verdicts, "The segment is stale: no process is attached, and this is what the last run left.")
	case unfinished:
		verdicts = append(verdicts, "The segment's creator is still setting it up, and every other process that starts waits for that.")
	}
	if r.NameLost && !r.Stale {
		verdicts = append(verdicts, "The segment has lost its name: no process can join these by that name.")
	}
	for _, p := range r.Primitives {
		if p.Verdict != "" && (!r.Stale || p.Broken != "") {
			verdicts = append(verdicts, p.Verdict)
		}
	}
	return append(verdicts, r.halted()...)
}

// halted names the processes that cannot run, unless they hold a primitive whose verdict says more.
func (r *Report) halted() (verdicts []string) {
	const mostNamed = 3
	n := 0
	for _, a := range r.Processes {
		if a.State != Stopped && a.State != Frozen || slices.ContainsFunc(r.Primitives, func(p Primitive) bool { return p.blames(a.Process) }) {
			continue
		}
		if n++; n <= mostNamed {
			verdicts = append(verdicts, fmt.Sprintf("%s, %q, has been %s%s.", a.title(), a.Name, a.State, lasting(a.Silence)))
		}
	}
	if n > mostNamed {
		verdicts = append(verdicts, readout.Count(n-mostNamed, "other process")+" cannot run either.")
	}
	return verdicts
}

// verdict gives the first cause that it finds, of those that would stop the most.
func (p *Primitive) verdict(outOfSlots bool) string {
	if p.Broken != "" {
		return fmt.Sprintf("%s is broken: %s.", p.title(), readout.Escape(p.Broken))
	}
	if outOfSlots {
		return fmt.Sprintf("%s has no free slot: all %d are taken, and a caller has had to wait for one.", p.title(), p.Capacity)
	}
	if p.InDoubt != 0 {
		return p.inDoubt()
	}
	cause := cmp.Or(p.heldUp(), p.draining(), p.leaderless(), p.failing(), p.shortOfStandbys(), p.standing())
	if cause == "" {
		return p.heldBack()
	}
	waiters := "No waiters"
	if p.Waiters != 0 {
		waiters = readout.Count(p.Waiters, "waiter")
	}
	return fmt.Sprintf("%s on %s, %s.", waiters, p.title(), cause)
}

func (p *Primitive) inDoubt() string {
	cause := "no process is in its Resolve"
	if at := slices.IndexFunc(p.Holders, func(h Holder) bool { return h.Role == Repairer }); at >= 0 {
		h := p.Holders[at]
		if p.blame(h) == 0 {
			return ""
		}
		cause = fmt.Sprintf("its Resolve, in %s, has been running%s", h.title(), h.since(h.Age))
	}
	return fmt.Sprintf("%s has %s in doubt, and %s.", p.title(), readout.Count(p.InDoubt, "transaction"), cause)
}

func (p *Primitive) title() string {
	if p.Name == "" {
		return "the " + p.Kind
	}
	return fmt.Sprintf("%q", p.Name)
}

func (p Process) title() string { return readout.PID(p.PID, p.Foreign) }

// since ends a clause about what a process has been doing.
func (p Process) since(age time.Duration) string {
	if p.State != Alive && p.PID != 0 {
		return lasting(age) + " and is " + string(p.State)
	}
	return lasting(age)
}

func lasting(age time.Duration) string {
	if age < longHold {
		return ""
	}
	return " for " + readout.Age(age)
}

// blame ranks a holder. One that cannot run comes first, and then the oldest.
func (p *Primitive) blame(h Holder) time.Duration {
	const cannotRun = 1 << 62
	switch {
	case h.Role == Permits && p.Waiters == 0, h.Role == Open && p.Waiters == 0, h.Role == Leader && h.State == Alive:
		return 0
	case h.Role == Leader:
		return 1 // its batch, if it has one, says more
	case h.State != Alive:
		return cannotRun + min(h.Age, cannotRun/2)
	case h.Age >= longHold && (p.Waiters != 0 || h.Role == Batch || h.Role == Repairer || h.Role == Full):
		return min(h.Age, cannotRun/2)
	}
	return 0
}

// culprit returns the holder that is most to blame, if any is.
func (p *Primitive) culprit() (h Holder, found bool) {
	if len(p.Holders) == 0 {
		return h, false
	}
	h = slices.MaxFunc(p.Holders, func(a, b Holder) int {
		return cmp.Or(cmp.Compare(p.blame(a), p.blame(b)), cmp.Compare(a.Count, b.Count))
	})
	return h, p.blame(h) != 0
}

func (p *Primitive) blames(process Process) bool {
	h, found := p.culprit()
	return found && h.Process == process || p.Oldest != nil && p.Oldest.Process == process && p.Verdict == p.heldBack()
}

func (p *Primitive) heldUp() string {
	h, found := p.culprit()
	if !found {
		return ""
	}
	who, since := h.title(), h.since(h.Age)
	switch h.Role {
	case Leader:
		return fmt.Sprintf("whose leader, %s, is %s", who, h.State)
	case Batch:
		return fmt.Sprintf("whose leader, %s, has been in its batch%s", who, since)
	case Away:
		return fmt.Sprintf("whose leader, %s, has taken nothing%s", who, since)
	case Full:
		return fmt.Sprintf("whose client in %s has %s that nobody reaps, and has been full%s", who, readout.Count(h.Count, "completion"), since)
	case Writer, Reader:
		return fmt.Sprintf("whose %s, %s, has held it%s", h.Role, who, since)
	case Next:
		return fmt.Sprintf("which is kept for %s, who has not come for it%s", who, since)
	case Permits:
		return fmt.Sprintf("which has %d of its %s taken; %s has held %d%s", p.Taken, readout.Count(p.Capacity, "permit"), who, h.Count, since)
	case Open:
		return fmt.Sprintf("whose mark stands at %d; %s has kept the next position open%s", p.Positions[0].Released, who, since)
	case Repairer:
		return fmt.Sprintf("whose Repair, in %s, has been running%s", who, since)
	}
	return fmt.Sprintf("inside which %s has held the library's own lock%s", who, since)
}

func (p *Primitive) draining() string {
	if !p.Draining || p.Taken == 0 {
		return ""
	}
	if !p.hasLeader() {
		return "which has no leader, and refuses new requests since a drain"
	}
	return "which refuses new requests since a drain"
}

func (p *Primitive) leaderless() string {
	if p.Kind != kind.Pipeline.String() || p.hasLeader() || p.Taken == 0 {
		return ""
	}
	return fmt.Sprintf("which has %s and no leader", readout.Count(p.Taken, "client"))
}

func (p *Primitive) hasLeader() bool { return len(p.Holders) != 0 && p.Holders[0].Role == Leader }

func (p *Primitive) failing() string {
	if p.Failing == nil {
		return ""
	}
	return fmt.Sprintf("whose batches are failing with %q, most recently %s ago", p.Failing.Text, readout.Age(p.Failing.Age))
}

func (p *Primitive) shortOfStandbys() string {
	var counted []Standby
	for _, s := range p.Standbys {
		if s.SyncState == "sync" || s.SyncState == "quorum" {
			counted = append(counted, s)
		}
	}
	if len(counted) < p.Needed && p.Closed == "" {
		return fmt.Sprintf("which has %s of the %d that %s needs", readout.Count(len(counted), "synchronous standby"), p.Needed, readout.Escape(p.Rule))
	}
	stopped := slices.DeleteFunc(slices.Clone(counted), func(s Standby) bool { return s.Sender.State == Alive })
	if len(stopped) != 0 && len(counted)-len(stopped) < p.Needed {
		return fmt.Sprintf("which needs standby %q, whose sender, %s, is %s", stopped[0].Name, stopped[0].Sender.title(), stopped[0].Sender.State)
	}
	return ""
}

// standing passes over a queue whose waiters all want the next position, as idle followers of a log do.
func (p *Primitive) standing() string {
	isPrimary := p.Kind == kind.Primary.String()
	for _, pos := range p.Positions {
		if (pos.Lag > 1 || pos.Lag == 1 && isPrimary) && pos.Stalled >= longHold {
			level := ""
			if isPrimary {
				level = pos.Level + " "
			}
			return fmt.Sprintf("whose %sposition has stood at %d for %s", level, pos.Released, readout.Age(pos.Stalled))
		}
	}
	return ""
}

func (p *Primitive) heldBack() string {
	t := p.Oldest
	if t == nil || t.State == Alive && t.Age < longTransaction {
		return ""
	}
	what := fmt.Sprint("transaction ", t.ID)
	if t.ID == 0 {
		what = fmt.Sprint("a snapshot from ID ", t.Xmin)
	}
	return fmt.Sprintf("%s has an old transaction: %s has kept %s open%s.", p.title(), t.title(), what, t.since(t.Age))
}
