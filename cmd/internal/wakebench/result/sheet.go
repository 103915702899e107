package result

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Sheet is the results that can be compared with each other: those of one
// workload under the same settings. The text table and the report both show
// a file sheet by sheet.
type Sheet struct {
	Workload string
	Settings Settings
	// Results are ordered so that those of one [Sheet.Block] are adjacent.
	Results []Result

	// Which dimensions take more than one value.
	manyModes, manyVariants, manyVias, manySizes bool
	// confined says that a size must name its processors.
	confined bool
}

// Sheets divides f's results, keeping their order where it can.
func (f *File) Sheets() []Sheet {
	type key struct {
		workload string
		settings Settings
	}
	var sheets []Sheet
	for _, rs := range Partition(f.Results, func(r Result) key { return key{r.Workload, r.Settings} }) {
		s := Sheet{
			Workload:     rs[0].Workload,
			Settings:     rs[0].Settings,
			manyModes:    varies(rs, modeOf),
			manyVariants: varies(rs, variantOf),
			manyVias:     varies(rs, viaOf),
			confined:     f.confines(rs),
		}
		s.manySizes = len(Partition(rs, func(r Result) string { return s.Size(r.Case) })) > 1
		slices.SortStableFunc(rs, func(a, b Result) int {
			return cmp.Or(cmp.Compare(a.CPUs, b.CPUs), cmp.Compare(a.MaxSenders, b.MaxSenders), cmp.Compare(a.Clients, b.Clients),
				cmp.Compare(a.Procs, b.Procs), cmp.Compare(a.Payload, b.Payload))
		})
		s.Results = slices.Concat(Partition(rs, s.Block)...)
		sheets = append(sheets, s)
	}
	return sheets
}

// Partition groups results that have the same key, in order of first appearance.
func Partition[K comparable](results []Result, key func(Result) K) [][]Result {
	var groups [][]Result
	index := map[K]int{}
	for _, r := range results {
		k := key(r)
		if _, seen := index[k]; !seen {
			index[k] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], r)
	}
	return groups
}

// Filter returns the results that keep accepts.
func Filter(results []Result, keep func(Result) bool) (kept []Result) {
	for _, r := range results {
		if keep(r) {
			kept = append(kept, r)
		}
	}
	return kept
}

// confines reports whether any of the results had fewer processors than the file's machine.
func (f *File) confines(results []Result) bool {
	return slices.ContainsFunc(results, func(r Result) bool { return 0 < r.CPUs && r.CPUs < f.Env.CPUs })
}

// Size says how large a case is: "4,096 clients in 8 worker processes".
func (s Sheet) Size(c Case) string {
	size := Plural(c.Clients, "client", "clients") + " in " + Plural(c.Procs, "worker process", "worker processes")
	switch {
	case c.Workload == Replay:
		size = Plural(c.MaxSenders, "sender slot", "sender slots")
	case c.Procs == 0:
		size = Plural(c.Clients, "client", "clients") + " in one process"
	}
	if s.confined {
		size += " on " + Plural(c.CPUs, "CPU", "CPUs")
	}
	if c.Payload > 0 {
		size += ", payload " + Plural(c.Payload, "byte", "bytes")
	}
	return size
}

// Op names the operation that the workload counts.
func (s Sheet) Op() string {
	if s.Workload == Replay {
		return "record"
	}
	return "commit"
}

// ByVariant reports whether the rows of a block are variants, not modes.
func (s Sheet) ByVariant() bool { return s.manyVariants || s.Workload == Replay && !s.manyModes }

// ByVia reports whether a block has rows for several routes.
func (s Sheet) ByVia() bool { return s.manyVias }

// Label tells r from the other results of its block.
func (s Sheet) Label(r Result) string {
	label := r.Mode
	if s.ByVariant() {
		label = r.Variant
	}
	if s.manyVias {
		label += ", " + r.Via
	}
	return Printable(label)
}

// Block names the rows that r is listed with. It is empty if the sheet has
// only one block.
func (s Sheet) Block(r Result) string {
	var parts []string
	if s.manyModes && s.ByVariant() {
		parts = append(parts, Printable(r.Mode))
	}
	if s.manySizes {
		parts = append(parts, s.Size(r.Case))
	}
	return strings.Join(parts, ", ")
}

// Describe lists what all the sheet's results have in common.
func (s Sheet) Describe() string {
	var parts phrase
	add := parts.add
	first, set := s.Results[0], s.Settings
	add(!s.manySizes, s.Size(first.Case))
	add(!s.manyModes && s.ByVariant() && first.Mode != "", "mode "+first.Mode)
	add(!s.manyVariants && !s.ByVariant() && first.Variant != "", "variant "+first.Variant)
	add(!s.manyVias && first.Via != "", "via "+first.Via)
	add(s.Workload == Replay, Plural(set.Senders, "sender", "senders")+" in use")
	add(set.WAL != "", "log synced in "+set.WAL)
	add(set.WAL == "" && set.FlushUS > 0, "flush "+FormatMicros(set.FlushUS))
	add(set.HoldUS > 0, "hold "+FormatMicros(set.HoldUS))
	add(set.HoldUS == 0 && s.Workload == GroupClear, "no hold")
	add(set.LockWaitUS > 0, "lock wait "+FormatMicros(set.LockWaitUS))
	add(set.TimeoutUS > 0, "timeout "+FormatMicros(set.TimeoutUS))
	add(set.Reply > 0, "replies of "+Plural(set.Reply, "byte", "bytes"))
	add(set.ThinkUS > 0, "think "+FormatMicros(set.ThinkUS))
	add(set.Rate > 0, "open loop at "+strconv.FormatFloat(set.Rate, 'f', -1, 64)+"/s")
	add(set.Standbys > 0, Plural(set.Standbys, "standby", "standbys"))
	add(set.StandbyNames != "", "standby names "+set.StandbyNames)
	add(set.Level != "", "level "+set.Level)
	add(true, s.describeRuns())
	return parts.String()
}

func (s Sheet) describeRuns() string {
	fewest, most := len(s.Results[0].Runs), 1
	for _, r := range s.Results {
		fewest, most = min(fewest, len(r.Runs)), max(most, len(r.Runs))
	}
	text := Plural(most, "run", "runs")
	if fewest > 0 && fewest < most {
		text = fmt.Sprintf("%d to %s", fewest, text)
	}
	seconds := func(sec float64) string {
		return time.Duration(sec * float64(time.Second)).Round(time.Microsecond).String()
	}
	if s.Settings.DurationSec > 0 {
		text += " of " + seconds(s.Settings.DurationSec)
	}
	if n := s.Settings.Transactions; n > 0 {
		text += fmt.Sprintf(" of at least %d %ss", n, s.Op())
	}
	if s.Settings.WarmupSec > 0 {
		text += " after " + seconds(s.Settings.WarmupSec) + " of warmup"
	}
	return text
}
