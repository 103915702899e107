//go:build !linux

package uring

import "errors"

// queues cannot be opened here, so its methods are never reached.
type queues struct{}

func openQueues(int) (*queues, error) { return nil, errors.ErrUnsupported }

func trialPipe() ([2]int, func(), error) { return [2]int{}, nil, errors.ErrUnsupported }

func (*queues) size() int               { return 0 }
func (*queues) queued() int             { return 0 }
func (*queues) push([]Wake, []int, int) {}
func (*queues) withdraw()               {}
func (*queues) enter(int) error         { return errors.ErrUnsupported }
func (*queues) reap(func(int, error))   {}
func (*queues) close() error            { return nil }
