package sema

// Queued returns how many goroutines of this process wait on s.
func Queued(s *Semaphore) (n int) {
	q := s.waiters()
	q.mu.Lock()
	defer q.mu.Unlock()
	for w := q.first; w != nil; w = w.next {
		n++
	}
	return n
}
