package main

import (
	"errors"
	"slices"
	"testing"
	"time"
)

func TestOnlyARepeatedFailureWithAPassingControlIsACatch(t *testing.T) {
	const s = time.Second
	var (
		pass     = outcome{passed: true, took: s}
		slowPass = outcome{passed: true, took: 7 * s}
		fail     = outcome{test: "TestA"}
		hang     = outcome{test: "TestA", hung: true, took: 23 * s}
	)
	for name, c := range map[string]struct {
		mutated []outcome
		control outcome
		limits  []time.Duration
		verdict string
		err     error
	}{
		"fails twice":                 {[]outcome{fail, fail}, pass, []time.Duration{23 * s, 23 * s}, "TestA", nil},
		"hangs twice":                 {[]outcome{hang, hang}, pass, []time.Duration{23 * s, 23 * s}, "TestA (hangs for 23s)", nil},
		"passes":                      {[]outcome{pass}, pass, []time.Duration{23 * s}, "", errSurvived},
		"fails once":                  {[]outcome{fail, pass}, pass, []time.Duration{23 * s, 23 * s}, "", errUnrepeatable},
		"is slow on a loaded machine": {[]outcome{hang, pass}, slowPass, []time.Duration{23 * s, 73 * s}, "", errUnrepeatable},
		"the control fails":           {[]outcome{fail, fail}, fail, []time.Duration{23 * s}, "", errFlaky},
		"the control hangs":           {[]outcome{hang, hang}, hang, []time.Duration{23 * s}, "", errFlaky},
	} {
		var limits []time.Duration
		verdict, err := trial{
			baseline: 2 * s,
			grace:    3 * s,
			mutated: func(limit time.Duration) outcome {
				limits = append(limits, limit)
				return c.mutated[len(limits)-1]
			},
			control: func(string) outcome { return c.control },
		}.judge()
		if verdict != c.verdict || !errors.Is(err, c.err) || !slices.Equal(limits, c.limits) {
			t.Errorf("%s: %q, %v with limits %v; want %q, %v with %v", name, verdict, err, limits, c.verdict, c.err, c.limits)
		}
	}
}
