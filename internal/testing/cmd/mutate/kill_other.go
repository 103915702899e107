//go:build !linux

package main

import "os/exec"

// Only the tests for Linux start children.
func killAsGroup(*exec.Cmd) {}
