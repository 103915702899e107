// Package glibc holds the peers that are C programs: the commit workload on
// glibc's process-shared sem_t, and a user of its robust mutex. They are
// compiled on demand and outside the Go build. It needs Linux, glibc and a C
// compiler called cc.
package glibc
