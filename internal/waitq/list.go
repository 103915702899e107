package waitq

// A Link is the part of an item that holds its place. It is zero while that is in no List.
type Link[T any] struct {
	prev, next *Link[T]
	item       *T
}

func (k *Link[T]) owner() *T {
	if k == nil {
		return nil
	}
	return k.item
}

// linked reports whether the item is in a List.
func (k *Link[T]) linked() bool { return k.item != nil }

// Prev returns the item before this one, or nil.
func (k *Link[T]) Prev() *T { return k.prev.owner() }

// Next returns the item after this one, or nil.
func (k *Link[T]) Next() *T { return k.next.owner() }

// A List has its items in order of joining. It is linked through them, so that joining and
// leaving allocate nothing. Its user does the locking. The zero List is empty.
type List[T any] struct {
	front, back *Link[T]
	len         int
}

// Len counts its items.
func (l *List[T]) Len() int { return l.len }

// Empty reports whether it has no item.
func (l *List[T]) Empty() bool { return l.front == nil }

// Front returns the oldest item, or nil.
func (l *List[T]) Front() *T { return l.front.owner() }

// Back returns the newest item, or nil.
func (l *List[T]) Back() *T { return l.back.owner() }

// PushBack adds an item, given its Link.
func (l *List[T]) PushBack(item *T, k *Link[T]) {
	k.prev, k.item = l.back, item
	if l.back == nil {
		l.front = k
	} else {
		l.back.next = k
	}
	l.back = k
	l.len++
}

// Remove takes out an item that is in l.
func (l *List[T]) Remove(k *Link[T]) {
	if k.prev == nil {
		l.front = k.next
	} else {
		k.prev.next = k.next
	}
	if k.next == nil {
		l.back = k.prev
	} else {
		k.next.prev = k.prev
	}
	*k = Link[T]{}
	l.len--
}
