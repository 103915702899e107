// Package hook holds the seams through which tests and tools reach into the library: pause
// points, edges for the race detector, and faults in a ring.
package hook
