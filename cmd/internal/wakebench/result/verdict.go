package result

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A verdict is what a ratio's interval allows one to say.
type verdict int

const (
	better verdict = iota
	worse
	level
	noise
	// oneRun has no interval.
	oneRun
	verdicts
)

// A measure is a figure, and the words for a verdict on it.
type measure struct {
	figure         func(Figures) float64
	higherIsBetter bool
	// alone words the verdict on one case, around its ratio.
	alone [verdicts]string
	// among opens the sentence on a sweep, and kinds names the verdicts in it.
	among string
	kinds [verdicts]string
}

func rateMeasure(op string) measure {
	rate := op + "s/s"
	return measure{throughput, true,
		[verdicts]string{
			"a gain, with %s the " + rate + ".",
			"a loss, with %s the " + rate + ".",
			"no difference in " + rate + " beyond 5%%, at %s.",
			"the difference in " + rate + ", %s, is noise.",
			"%s the " + rate + " in one run, which may be noise.",
		},
		"in " + rate + ",", [verdicts]string{"a gain", "a loss", "level", "noise", "only one run"},
	}
}

var tailMeasure = measure{tailLatency, false,
	[verdicts]string{
		"The tail got shorter: p99 latency was %s.",
		"The tail got longer: p99 latency was %s.",
		"The tail stayed level: p99 latency was %s.",
		"The difference in p99 latency, %s, is noise.",
		"The p99 latency was %s, also in one run.",
	},
	"The tail (p99 latency) was", [verdicts]string{"shorter", "longer", "level", "within noise", "from one run"},
}

func (m measure) judge(r Ratio) verdict {
	switch {
	case r.Pairs < 2:
		return oneRun
	case r.level():
		return level
	case r.spansOne():
		return noise
	case (r.Low > 1) == m.higherIsBetter:
		return better
	}
	return worse
}

// An outcome is one case's ratio.
type outcome struct {
	Ratio
	where string
}

// describe returns a sentence, or "" if nothing was measured.
func (m measure) describe(outcomes []outcome, swept bool) string {
	if len(outcomes) == 0 {
		return ""
	}
	if !swept {
		return fmt.Sprintf(m.alone[m.judge(outcomes[0].Ratio)], outcomes[0].figures())
	}
	var byVerdict [verdicts][]outcome
	for _, o := range slices.SortedFunc(slices.Values(outcomes), func(a, b outcome) int { return cmp.Compare(a.Median, b.Median) }) {
		v := m.judge(o.Ratio)
		byVerdict[v] = append(byVerdict[v], o)
	}
	var clauses []string
	for v, same := range byVerdict {
		if len(same) == 0 {
			continue
		}
		count := FormatCount(len(same))
		switch {
		case len(same) == len(outcomes) && len(same) == 2:
			count = "both cases"
		case len(same) == len(outcomes) && len(same) > 2:
			count = "all " + count + " cases"
		case len(clauses) == 0:
			count += " of " + Plural(len(outcomes), "case", "cases")
		}
		clauses = append(clauses, m.kinds[v]+" in "+count+m.detail(verdict(v), same))
	}
	return m.among + " " + strings.Join(clauses, "; ") + "."
}

// detail gives the extreme of outcomes that share a verdict, and are in rising order.
// To keep a finding short, a shorter tail does not say where it was.
func (m measure) detail(v verdict, same []outcome) string {
	lowest, highest := same[0], same[len(same)-1]
	switch {
	case v == level, v == noise:
		return ""
	case v == oneRun && len(same) > 1:
		return fmt.Sprintf(", at %s to %s, which may be noise", lowest.figures(), highest.figures())
	case v == oneRun:
		return fmt.Sprintf(", at %s, which may be noise", lowest.figures())
	}
	extreme, text := lowest, ", at "
	if lowest.Low > 1 {
		extreme = highest
	}
	if len(same) > 1 {
		text += map[verdict]string{better: "best ", worse: "worst "}[v]
	}
	if text += extreme.figures(); m.higherIsBetter || v == worse {
		text += " with " + extreme.where
	}
	return text
}
