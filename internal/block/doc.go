// Package block makes the system calls in which a thread may sleep for good.
//
// In an ordinary call the thread keeps its Go processor, and the goroutines queued on that,
// until the runtime's monitor takes it away. With a thread for each waiter, that starves whole
// processes, so most calls here hand it over at once. They are then also clear of the freeze
// that package stall describes.
package block
