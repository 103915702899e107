package lwlock

import "github.com/wakeup/wakeup/internal/table"

const (
	Patience   = patience
	MaxLosses  = maxLosses
	EpochHolds = epochHolds
	CheckEvery = checkEvery
)

func (l *Lock) Queues() []*table.Marks { return []*table.Marks{&l.readers, &l.writers} }
func (l *Lock) Writers() *table.Marks  { return &l.writers }
func (l *Lock) WakeNext(index uint32)  { l.state.nextWriter.Store(index) }
