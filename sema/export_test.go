package sema

// Queued returns how many goroutines of this process wait on s.
func Queued(s *Semaphore) int { return int(s.waiters().queued.Load()) }
