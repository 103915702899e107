package shm

import "runtime"

// retire unmaps a closed segment's range once nothing can reach it.
func retire(s *Segment) { runtime.AddCleanup(s, unmap, s.mem) }
