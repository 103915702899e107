package result

import (
	"fmt"
	"slices"
	"strings"
)

// A question asks what one choice bought over another.
type question struct {
	subject string
	ours    string
	contrast
	// ofRing marks a question that is moot unless the ring carried wakes.
	ofRing bool
}

// questions returns those that the sheet's results can answer.
func (s Sheet) questions() (asked []question) {
	byCase := s.byCase()
	over := func(mode string) contrast { return contrast{mode, modeOf, byCase} }
	// Each row asks one thing, in the best way that the modes which ran allow.
	for _, ways := range [][]question{
		{{"Batching", Batched, over(PerWaiter), true}},
		{
			{"One wake for each process", DoorbellFutex, over(PerWaiter), false},
			{"One wake for each process", Doorbell, over(PerWaiter), false},
			{"The library's default", Auto, over(PerWaiter), false},
		},
		{
			{"The ring, for a default user", Auto, over(AutoFutex), true},
			{"The ring, for doorbells", Doorbell, over(DoorbellFutex), true},
		},
	} {
		if i := slices.IndexFunc(ways, func(q question) bool { return len(s.cases(q)) > 0 }); i >= 0 {
			asked = append(asked, ways[i])
		}
	}
	for _, other := range []struct {
		subject string
		contrast
	}{{"The variant", s.variantContrast(byCase)}, {"The route", s.routeContrast(byCase)}} {
		for _, same := range Partition(s.Results, other.valueOf) {
			if q := (question{other.subject, other.valueOf(same[0]), other.contrast, false}); len(s.cases(q)) > 0 {
				asked = append(asked, q)
			}
		}
	}
	return asked
}

// cases returns the results that made the question's choice, and have a baseline.
func (s Sheet) cases(q question) []Result {
	return Filter(s.Results, func(r Result) bool { return q.valueOf(r) == q.ours && q.ratio(r, throughput).Pairs > 0 })
}

// A Finding is a short paragraph of a conclusion.
type Finding struct {
	// Topic is empty for a remark on the whole sheet.
	Topic, Text string
}

func (f Finding) String() string {
	if f.Topic == "" {
		return f.Text
	}
	return f.Topic + ": " + f.Text
}

// manyCases is the size of sweep in which a chance difference is more likely than not.
const manyCases = 14

// Conclusion says what the sheet's figures show. It has a finding for each question,
// however many cases were swept.
func (s Sheet) Conclusion() (findings []Finding) {
	compared := 0
	for _, q := range s.questions() {
		cases := s.cases(q)
		if len(cases[0].Runs) > 1 {
			compared += len(cases)
		}
		findings = append(findings, Finding{Printable(fmt.Sprintf("%s (%s over %s)", q.subject, q.ours, q.baseline)), s.answer(q, cases)})
	}
	switch {
	case len(findings) == 0:
		findings = append(findings, Finding{Text: s.describeRates()})
	case compared >= manyCases:
		findings = append(findings, Finding{Text: "Among so many comparisons, up to one in twenty shows a difference by chance."})
	}
	return findings
}

// idleShare is the share of the wakes under which the ring cannot explain a difference.
const idleShare = 0.01

// ringIdle judges by the backend where an older file has no share.
func (r Result) ringIdle() bool { return r.Backend != ByRing && r.RingShare < idleShare }

func (s Sheet) answer(q question, cases []Result) string {
	active := Filter(cases, func(r Result) bool { return !q.ofRing || !r.ringIdle() })
	if len(active) == 0 {
		return "the ring was idle, carrying under 1% of the wakes, so these runs cannot say what it buys."
	}
	var sentences []string
	for _, m := range []measure{rateMeasure(s.Op()), tailMeasure} {
		if text := m.describe(s.outcomes(q, active, m), len(cases) > 1); text != "" {
			sentences = append(sentences, text)
		}
	}
	if idle := len(cases) - len(active); idle > 0 {
		sentences = append(sentences, fmt.Sprintf("The ring was idle in %s.", Plural(idle, "other case", "other cases")))
	} else if share := active[0].RingShare; q.ofRing && len(cases) == 1 && 0 < share && share < 1-idleShare {
		sentences = append(sentences, fmt.Sprintf("The ring carried %s of the wakes.", FormatPercent(share)))
	}
	return strings.Join(sentences, " ")
}

func (s Sheet) outcomes(q question, cases []Result, m measure) (all []outcome) {
	// A case is named by what the topic leaves open.
	modes, variants, vias := varies(cases, modeOf), varies(cases, variantOf), varies(cases, viaOf)
	for _, r := range cases {
		var where phrase
		where.add(s.manySizes, s.Size(r.Case))
		where.add(modes, "mode "+r.Mode)
		where.add(variants, "variant "+r.Variant)
		where.add(vias, "route "+r.Via)
		if ratio := q.ratio(r, m.figure); ratio.Pairs > 0 {
			all = append(all, outcome{ratio, where.String()})
		}
	}
	return all
}

// describeRates is the conclusion of a sheet that has no baseline.
func (s Sheet) describeRates() string {
	best := s.Results[0]
	for _, r := range s.Results {
		if r.OpsPerSec > best.OpsPerSec {
			best = r
		}
	}
	text := "The rate was"
	if len(s.Results) > 1 {
		text = fmt.Sprintf("The highest rate (%s) was", strings.TrimSuffix(s.Label(best)+", "+s.Block(best), ", "))
	}
	text += fmt.Sprintf(" %s %ss/s", FormatNumber(best.OpsPerSec), s.Op())
	if best.Latency.P99 > 0 {
		text += ", with a p99 latency of " + FormatMicros(best.Latency.P99)
	}
	return text + ". No baseline ran beside it, so nothing is compared."
}

// Caveats are what a reader must know before trusting any conclusion of the file.
func (f *File) Caveats() (caveats []string) {
	var others float64
	for _, in := range f.Invocations {
		if in.Load.Busy {
			others = max(others, in.Load.OtherCPUs)
		}
	}
	if others > 0 {
		caveats = append(caveats, fmt.Sprintf("The machine was busy: other work took %.2f of its %s. Measure again when it is idle.",
			others, Plural(f.Env.CPUs, "CPU", "CPUs")))
	}
	if f.Interrupted {
		caveats = append(caveats, "Interrupted: only the runs that finished are shown.")
	}
	return caveats
}
