// Package holds measures locks and weighted semaphores: alone, and under a crowd
// of callers in worker processes. It needs Linux.
//
// A worker, in Go or C, is given the board's path and its own index. It starts
// its callers and says "ready". A line of input sets them going, and it says
// "done" once the board has stopped them all. The settings, the data that the
// lock guards and the results are all on the board.
package holds
