package result

import (
	"fmt"
	"slices"
	"strings"
)

// A question asks what one choice bought over its baseline.
type question struct {
	subject string
	contrast
	// cases made that choice, and have a baseline.
	cases []Result
	// ofRing marks a question that is moot unless the ring carried wakes.
	ofRing bool
}

func (c contrast) question(subject string, ours []Result) question {
	return question{subject: subject, contrast: c, cases: Filter(ours, func(r Result) bool { return c.ratio(r, throughput).Pairs > 0 })}
}

func (q question) answerable() bool { return len(q.cases) > 0 }

func (q question) topic() string {
	return Printable(fmt.Sprintf("%s (%s over %s)", q.subject, q.valueOf(q.cases[0]), q.baseline))
}

func (s Sheet) askOfModes(subject, ours, baseline string) question {
	return contrast{baseline, modeOf, s.byCase()}.question(subject, Filter(s.Results, func(r Result) bool { return r.Mode == ours }))
}

func (s Sheet) askOfRing(subject, ours, baseline string) question {
	q := s.askOfModes(subject, ours, baseline)
	q.ofRing = true
	return q
}

func (s Sheet) ringByDefault() question {
	return s.askOfRing("The ring, for a default user", Auto, AutoFutex)
}

// questions returns those that the sheet's results can answer.
func (s Sheet) questions() (asked []question) {
	// askOne takes the best way of asking that the results allow.
	askOne := func(ways ...question) {
		if i := slices.IndexFunc(ways, question.answerable); i >= 0 {
			asked = append(asked, ways[i])
		}
	}
	const doorbell = "One wake for each process"
	askOne(s.askOfRing("Batching", Batched, PerWaiter))
	askOne(s.askOfModes(doorbell, DoorbellFutex, PerWaiter), s.askOfModes(doorbell, Doorbell, PerWaiter),
		s.askOfModes("The library's default", Auto, PerWaiter))
	askOne(s.ringByDefault(), s.askOfRing("The ring, for doorbells", Doorbell, DoorbellFutex))

	askOfEach := func(subject string, c contrast) {
		for _, same := range Partition(s.Results, c.valueOf) {
			askOne(c.question(subject, same))
		}
	}
	byCase := s.byCase()
	askOfEach("The variant", s.variantContrast(byCase))
	askOfEach("The route", s.routeContrast(byCase))
	return asked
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
		if len(q.cases[0].Runs) > 1 {
			compared += len(q.cases)
		}
		findings = append(findings, Finding{q.topic(), s.answer(q)})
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

func (s Sheet) answer(q question) string {
	cases := q.cases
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
	return text + ". Nothing is compared, since no case ran beside its baseline."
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
