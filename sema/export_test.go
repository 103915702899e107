package sema

// Queued returns how many goroutines of this process wait on s.
func Queued(s *Semaphore) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for w := s.first; w != nil; w = w.next {
		n++
	}
	return n
}
