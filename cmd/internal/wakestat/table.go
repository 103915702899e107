package wakestat

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/wakeup/wakeup/inspect"
	"github.com/wakeup/wakeup/internal/kind"
	"github.com/wakeup/wakeup/internal/readout"
)

// WriteTable writes r for people to read.
func WriteTable(w io.Writer, r *inspect.Report) error {
	var p page
	p.report(r)
	return p.writeTo(w)
}

func (p *page) report(r *inspect.Report) {
	for _, verdict := range r.Verdicts {
		p.line(verdict)
	}
	if len(r.Verdicts) != 0 {
		p.line("")
	}
	p.line(fmt.Sprintf("%s: %s, %s of %s used, %s so far", r.Path, liveness(r.Stale), size(r.Size-r.Free), size(r.Size), readout.Count(r.Deaths, "death")))
	p.processes(r.Processes)
	p.deaths(r.LastDeaths)
	p.regions(r.Regions)
	for i := range r.Primitives {
		p.primitive(&r.Primitives[i])
	}
}

func (p *page) processes(all []inspect.Attachment) {
	if len(all) == 0 {
		return
	}
	p.line("")
	p.row("PID", "NAME", "STATE", "BACKEND")
	for _, a := range all {
		backend := cmp.Or(a.Backend, "-")
		if a.Fallback != "" {
			backend += " (fell back: " + a.Fallback + ")"
		}
		p.row(pid(a.Process), a.Name, string(a.State), backend)
	}
}

func pid(p inspect.Process) string {
	if p.Foreign {
		return fmt.Sprint(p.PID, " (another namespace)")
	}
	return fmt.Sprint(p.PID)
}

func (p *page) deaths(all []inspect.Death) {
	if len(all) == 0 {
		return
	}
	when := func(t time.Time, never string) string {
		if t.IsZero() {
			return never
		}
		return fmt.Sprintf("%s, %s ago", t.Format(time.DateTime), readout.Age(time.Since(t)))
	}
	p.line("")
	p.row("DIED", "NAME", "LAST RAN", "NOTICED")
	for _, d := range all[:min(len(all), mostProcesses)] {
		p.row(pid(d.Process), d.Name, when(d.LastRan, "-"), when(d.Noticed, "not yet"))
	}
	if len(all) > mostProcesses {
		p.line(fmt.Sprintf("--format json has %d more.", len(all)-mostProcesses))
	}
}

func (p *page) regions(all []inspect.Region) {
	if len(all) == 0 {
		return
	}
	p.line("")
	p.row("REGION", "KIND", "SET", "SIZE", "SHAPE")
	for _, r := range all {
		p.row(cmp.Or(r.Name, "(unnamed)"), r.Kind, cmp.Or(r.Set, "-"), size(r.Size), cmp.Or(r.Shape, "-"))
	}
}

// mostProcesses is how many a table names among the dead, or among one primitive's waiters.
const mostProcesses = 8

func (p *page) primitive(of *inspect.Primitive) {
	p.line("")
	p.line(fmt.Sprintf("%s %q", of.Kind, of.Name))
	detail := func(what, format string, args ...any) { p.row("  "+what, fmt.Sprintf(format, args...)) }
	if of.Broken != "" {
		detail("broken", "%s", of.Broken)
	}
	if of.Closed != "" {
		detail("closed", "%s", of.Closed)
	}
	switch of.Kind {
	case kind.Set.String():
		detail("slots", "%d of %d taken", of.Taken, of.Capacity)
	case kind.Weighted.String():
		detail("taken", "%d of %d", of.Taken, of.Capacity)
	case kind.Pipeline.String():
		detail("clients", "%d of %d", of.Taken, of.Capacity)
	case kind.Semaphore.String():
		detail("tokens", "%d", of.Tokens)
	}
	detail("waiters", "%s", waiters(of))
	if of.Blocked != 0 {
		detail("blocked", "%d of them, for want of room", of.Blocked)
	}
	if of.Unreaped != 0 {
		detail("unreaped", "%s", readout.Count(of.Unreaped, "completion"))
	}
	if of.Failed != 0 {
		detail("failed", "%d so far", of.Failed)
	}
	if f := of.Failing; f != nil {
		detail("failing", "%s ago: %s", readout.Age(f.Age), f.Text)
	}
	for _, h := range of.Holders {
		detail(string(h.Role), "%s", holder(h))
	}
	for _, pos := range of.Positions {
		if pos.Waiters == 0 {
			detail(pos.Level, "%d", pos.Released)
		} else {
			detail(pos.Level, "%d, for %s, with %s", pos.Released, readout.Age(pos.Stalled), readout.Count(pos.Waiters, "waiter"))
		}
	}
	if of.Kind == kind.Primary.String() {
		detail("rule", "%s", cmp.Or(of.Rule, "none: nothing waits"))
	}
	for _, s := range of.Standbys {
		detail("standby", "%q, %s, write %d, flush %d, apply %d, sent by %s", s.Name, s.SyncState, s.Write, s.Flush, s.Apply, process(s.Sender))
	}
	if of.InDoubt != 0 {
		detail("in doubt", "%s", readout.Count(of.InDoubt, "transaction"))
	}
	if t := of.Oldest; t != nil {
		detail("oldest", "ID %d, xmin %d, in %s, for %s", t.ID, t.Xmin, process(t.Process), readout.Age(t.Age))
	}
}

func process(p inspect.Process) string {
	if p.State == inspect.Alive || p.PID == 0 {
		return readout.PID(p.PID, p.Foreign)
	}
	return fmt.Sprintf("%s (%s)", readout.PID(p.PID, p.Foreign), p.State)
}

func holder(h inspect.Holder) string {
	text := process(h.Process)
	if noun := map[inspect.Role]string{inspect.Reader: "hold", inspect.Permits: "permit", inspect.Batch: "item", inspect.Away: "request", inspect.Full: "completion"}[h.Role]; noun != "" {
		text += ", " + readout.Count(h.Count, noun)
	}
	if h.Role == inspect.Permits && h.Age == 0 { // nobody has had to wait, so it is not known
		return text
	}
	return text + ", for " + readout.Age(h.Age)
}

func waiters(of *inspect.Primitive) string {
	if of.Waiters == 0 {
		return "none"
	}
	var parts []string
	rest := of.Waiters
	for _, w := range of.Waiting[:min(len(of.Waiting), mostProcesses)] {
		parts = append(parts, fmt.Sprintf("%d in %s", w.Count, process(w.Process)))
		rest -= w.Count
	}
	if rest != 0 {
		parts = append(parts, fmt.Sprintf("%d in %s", rest, readout.Count(len(of.Waiting)-mostProcesses, "other process")))
	}
	return fmt.Sprintf("%d: %s", of.Waiters, strings.Join(parts, ", "))
}
