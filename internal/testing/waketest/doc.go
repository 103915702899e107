// Package waketest helps to test futex wakes against the real kernel. It puts
// threads to sleep, and confines a test to a child process that can be put under
// a seccomp filter or stripped of privileges.
package waketest
