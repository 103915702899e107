package main

import (
	"errors"
	"fmt"
	"time"
)

// The reasons why a mutant is not caught.
var (
	errBuild        = errors.New("it does not build")
	errBaseline     = errors.New("the tests do not pass without it")
	errSurvived     = errors.New("the tests pass")
	errFlaky        = errors.New("the test that failed also fails without it")
	errUnrepeatable = errors.New("the tests failed once and then passed")
)

// slowdown is how many times their usual time tests must take to count as hung.
const slowdown = 10

// An outcome is how one run of a test binary ended.
type outcome struct {
	passed, hung bool
	test         string // the one to blame; empty if none had started
	took         time.Duration
	output       string
}

func (o outcome) String() string {
	test := o.test
	if test == "" {
		test = "the test binary"
	}
	if o.hung {
		return fmt.Sprintf("%s (hangs for %v)", test, o.took.Round(time.Second))
	}
	return test
}

// because wraps reason with the run that shows it.
func (o outcome) because(reason error) error {
	const kept = 4000
	return fmt.Errorf("%w: %v\n%s", reason, o, o.output[max(len(o.output)-kept, 0):])
}

// A trial is the runs that decide whether one mutant is caught.
type trial struct {
	baseline time.Duration // how long its tests took to pass without it
	grace    time.Duration // added to every limit, since quick tests vary the most
	mutated  func(limit time.Duration) outcome
	control  func(test string) outcome
}

// judge takes steps 2 to 4 of the rule in the package's comment.
func (t trial) judge() (verdict string, err error) {
	first := t.mutated(t.grace + slowdown*t.baseline)
	if first.passed {
		return "", errSurvived
	}
	control := t.control(first.test)
	if !control.passed {
		return "", control.because(errFlaky)
	}
	second := t.mutated(t.grace + slowdown*max(t.baseline, control.took))
	if second.passed {
		return "", first.because(errUnrepeatable)
	}
	return second.String(), nil
}
