// Package peer holds ways to acknowledge commits across processes without this
// library. Each is a transport of the commit workload, and so gets the same
// client loop, flush and checks as the library's own. It needs Linux.
package peer
