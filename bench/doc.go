// Bench measures this library beside its peers, and rewrites the tables and
// charts of docs/performance.md. From the repository's root:
//
//	go -C bench run .
//	go -C bench run . -only commit,queue -stdout
//
// It is a module of its own, so that the library's users do not inherit the
// peers. It needs Linux with io_uring's futex wakes, glibc and a C compiler.
package main
