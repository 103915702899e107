package sema

// Queued returns how many goroutines of this process wait on s.
func Queued(s *Semaphore) (n int) {
	q := s.waiters()
	q.mu.Lock()
	defer q.mu.Unlock()
	for w := q.line.Front(); w != nil; w = w.link.Next() {
		n++
	}
	return n
}
