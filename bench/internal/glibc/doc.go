// Package glibc runs the commit workload on glibc's process-shared sem_t. The
// workload is a C program, compiled on demand and outside the Go build. It
// needs Linux, glibc and a C compiler called cc.
package glibc
