// Package machine describes the processors that a benchmark may use, confines it to
// some of them, and measures what else used them meanwhile. It needs Linux.
package machine
