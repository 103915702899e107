// Package hostile holds the tests that turn the scheduler against the
// protocols: one explores the interleavings of their pause points, and one
// kills a process at each. They need Linux and the pausepoints build tag.
package hostile
