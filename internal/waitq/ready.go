package waitq

import (
	"sync"

	"github.com/wakeup/wakeup/internal/table"
)

// Ready is the goroutines to wake once a Queue's lock is dropped.
type Ready struct{ list *table.Buffer[chan struct{}] }

var readyLists = sync.Pool{New: func() any { return new(table.Buffer[chan struct{}]) }}

func (r *Ready) add(wake chan struct{}) {
	if r.list == nil {
		r.list = readyLists.Get().(*table.Buffer[chan struct{}])
	}
	r.list.Append(wake)
}

// Wake wakes them, oldest first. It is called once.
func (r Ready) Wake() {
	if r.list != nil {
		r.wakeAll()
	}
}

func (r Ready) wakeAll() {
	channels := r.list.Items
	if len(channels) > perYield {
		lastCrowd.Store(int32(len(channels)))
	}
	for i, wake := range channels {
		if ahead := i + FetchDistance; ahead < len(channels) {
			AddressOfChannel(channels[ahead]).Fetch(2)
		}
		Send(wake)
	}
	r.list.Reset()
	readyLists.Put(r.list)
}

// Send leaves a value in a channel of capacity one.
func Send(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
