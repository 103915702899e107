//go:build !linux

package uring

import "errors"

// queues cannot be opened here, so its methods are never reached.
type queues struct{}

func openQueues(int) (*queues, error) { return nil, errors.ErrUnsupported }

func (*queues) size() int                       { return 0 }
func (*queues) queued() int                     { return 0 }
func (*queues) push([]Wake, int)                {}
func (*queues) withdraw()                       {}
func (*queues) enter(int) error                 { return errors.ErrUnsupported }
func (*queues) reap(failed []Failure) []Failure { return failed }
func (*queues) close() error                    { return nil }
