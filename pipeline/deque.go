package pipeline

// A deque grows at the back and shrinks at the front, each in constant time on average. An
// element keeps its index for as long as it stays.
type deque[T any] struct {
	items []T
	head  int    // the items before it have left
	base  uint64 // the index of items[0]
}

// all is good until the deque changes.
func (d *deque[T]) all() []T { return d.items[d.head:] }

func (d *deque[T]) empty() bool { return d.head == len(d.items) }

func (d *deque[T]) front() *T { return &d.items[d.head] }

func (d *deque[T]) at(index uint64) *T { return &d.items[index-d.base] }

func (d *deque[T]) push(item T) (index uint64) {
	d.items = append(d.items, item)
	return d.base + uint64(len(d.items)-1)
}

func (d *deque[T]) pop() {
	var zero T
	*d.front() = zero
	if d.head++; 2*d.head >= len(d.items) {
		left := copy(d.items, d.all())
		clear(d.items[d.head:])
		d.items, d.head, d.base = d.items[:left], 0, d.base+uint64(d.head)
	}
}
