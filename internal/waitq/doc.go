// Package waitq is how the goroutines of one process wait.
package waitq
