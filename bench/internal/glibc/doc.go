// Package glibc holds the peers that are C programs: the commit workload on
// glibc's process-shared sem_t, a user of its robust mutex, and a worker for its
// locks and for System V semaphores. They are compiled on demand and outside the
// Go build. It needs Linux, glibc and a C compiler called cc.
package glibc
