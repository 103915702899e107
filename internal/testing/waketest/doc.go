// Package waketest helps to test futex wakes against the real kernel. It puts
// threads to sleep, and puts a process under a seccomp filter or strips it of
// privileges.
package waketest
