// Package peer holds ways to carry commits across processes without this
// library. Each is a transport or a carrier of the commit workload, and so gets
// the same client loop, flush and checks as the library's own. It needs Linux.
//
// The carriers look at a call's context only before they send. That is less
// than the library promises, and costs less.
package peer
