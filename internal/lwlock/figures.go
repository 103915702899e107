package lwlock

import (
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/park"
	"github.com/wakeup/wakeup/internal/segment"
	"github.com/wakeup/wakeup/internal/table"
)

// Figures sums one class's counts over all processes.
func (l *Lock) Figures(class Class, name string) observe.Lock {
	figures := observe.Lock{Name: name}
	for i := range l.rows {
		figures.Blocked += l.rows[i].blocked[class].Load()
		figures.Acquired += l.rows[i].shared[class].Load()
	}
	figures.Acquired += l.state.acquired[class].Load() // last, so that Blocked is never above it
	return figures
}

// Describe adds the waiters and holders of a lock that users do not hold. Those holds
// are brief unless their process cannot run, and then that gives their age.
func (l *Lock) Describe(host park.Host, f *observe.Figures) {
	l.describe(host, f, func(h holder) segment.Process { return segment.Process(h) }, func(hold *observe.Hold) {
		hold.Role, hold.Age = observe.Inside, 0
	})
}

// DescribeLent is Describe for a lock that they do.
func (l *Lock) DescribeLent(host park.Host, f *observe.Figures) {
	l.describe(host, f, func(h holder) segment.Process { return host.Opener(park.Session(h)) }, func(*observe.Hold) {})
}

func (l *Lock) describe(host park.Host, f *observe.Figures, processOf func(holder) segment.Process, adjust func(*observe.Hold)) {
	add := func(hold observe.Hold) {
		adjust(&hold)
		f.Holds = append(f.Holds, hold)
	}
	readers := false
	for i := range l.rowsInUse() {
		if row := l.rows[i].holds.Load(); uint32(row) != 0 {
			readers = true
			age := l.rows[i].reading.Age(l.readKey(i))
			add(observe.Hold{Role: observe.Reader, Process: processOf(holder(row >> 32)), Count: uint64(uint32(row)), Age: age})
		}
	}
	c := l.load()
	hold := observe.Hold{Role: observe.Writer, Process: processOf(c.holder()), Count: 1, Age: l.state.writing.Age(l.writeKey(c))}
	switch {
	case c == 0:
	case c.phase() == reserved:
		hold.Role, hold.Process = observe.Next, host.Owner(c.index())
		add(hold)
	case readers && c.hasSlot():
		host.AddWaiter(f, c.index())
	case c.index() == repairer:
		hold.Role = observe.Repairer
		fallthrough
	default:
		add(hold)
	}
	for _, queue := range [...]*table.Marks{&l.readers, &l.writers} {
		for index := range queue.All() {
			host.AddWaiter(f, index)
		}
	}
}

// writeKey stays the same from the counting of a hold to its end.
func (l *Lock) writeKey(c claim) uint64 {
	switch c.phase() {
	case 0:
		return observe.NoKey
	case closed, entered:
		c = claim(c.holder()) << 32
	}
	return uint64(c) + l.exclusiveHolds()
}

// readKey stays the same while a process has shared holds, and takes no more.
func (l *Lock) readKey(row int) uint64 {
	holds := l.rows[row].holds.Load()
	if uint32(holds) == 0 {
		return observe.NoKey
	}
	return holds>>32<<32 + l.rows[row].shared[0].Load() + l.rows[row].shared[1].Load()
}

// NoteHolds dates the writer's hold and this process's readers', if the lock is lent.
func (l *Lock) NoteHolds() {
	if l.lent {
		l.state.writing.Note(l.writeKey(l.load()))
		l.own.reading.Note(l.readKey(l.host.Self().Index()))
	}
}
