package result

import (
	"cmp"
	"fmt"
	"slices"
)

// A Panel is a table of related figures.
type Panel struct {
	Title string
	// Rows has the result of each row.
	Rows    []Result
	Columns []Column
}

// A Column is one figure, formatted.
type Column struct {
	// Above is an optional first line of the heading.
	Above, Heading string
	// Text marks a column that is aligned left.
	Text  bool
	Cells []string
}

// blank fills the cell of a figure that a result does not have.
const blank = "-"

// Panels formats the sheet's figures. It leaves out the columns that no
// result has, and the panels left without any.
func (s Sheet) Panels() []Panel {
	op, contrasts := s.Op(), s.contrasts()
	undecided := slices.DeleteFunc(slices.Clone(contrasts), func(c contrast) bool { return !s.isUndecided(c) })
	all := []Panel{
		{"Throughput", s.Results, slices.Concat([]Column{
			s.backends(),
			s.figure("", op+"s/s", FormatNumber, throughput),
		}, s.ratios("", throughput, contrasts...), s.ratios("CPU/"+op, cpuTime, undecided...), []Column{
			s.groupedShare(),
			s.measured("mean", "group", FormatNumber, func(f Figures) float64 { return f.GroupSizeMean }),
			s.measured("real", "flush", FormatMicros, func(f Figures) float64 { return f.FlushMeasuredUS }),
			s.measured("real", "hold", FormatMicros, func(f Figures) float64 { return f.HoldMeasuredUS }),
		})},
		{"Latency", s.Results, slices.Concat(
			s.latencies(op, func(f Figures) Latency { return f.Latency }),
			s.latencies("wake", func(f Figures) Latency { return f.WakeLatency })[:3],
		)},
		{"Latency against the baseline", s.Results, slices.Concat(
			s.ratios("p50 latency", medianLatency, contrasts...),
			s.ratios("p99 latency", tailLatency, contrasts...),
		)},
		s.ringPanel(),
		{"Cost", s.Results, []Column{
			s.measured("leader", "/waiter", FormatMicros, func(f Figures) float64 { return f.LeaderNSPerWaiter / 1000 }),
			s.figure("wake calls", "/"+op, FormatNumber, func(f Figures) float64 { return f.WakeSyscallsPerOp }),
			s.measured("switches", "/"+op, FormatNumber, func(f Figures) float64 { return f.ContextSwitchesPerOp }),
			s.measured("CPU", "/"+op, FormatMicros, cpuTime),
			s.measured("peak", "threads", FormatNumber, func(f Figures) float64 { return float64(f.PeakThreads) }),
			s.measured("memory", "(PSS)", formatBytes, func(f Figures) float64 { return float64(f.PSSBytes) }),
			s.measured("summed", "RSS", formatBytes, summedRSS),
		}},
		{"Groups by size", s.Results, s.groups()},
		{"Queue lock", s.Results, []Column{
			s.queueLock("sender locks", "/"+op, FormatNumber, func(f SyncRepFigures) float64 { return f.SenderLocksPerOp }),
			s.queueLock("client locks", "/"+op, FormatNumber, func(f SyncRepFigures) float64 { return f.ClientLocksPerOp }),
			s.queueLock("", "blocked", FormatPercent, func(f SyncRepFigures) float64 { return f.BlockedFraction }),
			s.queueLock("saved by", "watermark", FormatPercent, func(f SyncRepFigures) float64 { return f.FastPathFraction }),
		}},
	}
	for i := range all {
		all[i].Columns = slices.DeleteFunc(all[i].Columns, func(c Column) bool {
			return !slices.ContainsFunc(c.Cells, func(cell string) bool { return cell != blank && cell != baselineCell })
		})
	}
	return slices.DeleteFunc(all, func(p Panel) bool { return len(p.Columns) == 0 })
}

// ringPanel sets the library's default against itself without the ring.
func (s Sheet) ringPanel() Panel {
	q := s.ringByDefault()
	s.Results = q.cases
	return Panel{q.subject, s.Results, slices.Concat(
		[]Column{s.figure("wakes", "by ring", FormatPercent, func(f Figures) float64 { return f.RingShare })},
		s.ratios(s.Op()+"s/s", throughput, q.contrast),
		s.ratios("p99 latency", tailLatency, q.contrast),
	)}
}

// summedRSS is shown only for want of a figure that counts shared pages once.
func summedRSS(f Figures) float64 {
	if f.PSSBytes > 0 {
		return 0
	}
	return float64(f.PeakRSSBytes)
}

// Labels is the column that names each of a panel's rows.
func (s Sheet) Labels(p Panel) Column {
	s.Results = p.Rows
	c := s.column("", "mode", s.Label)
	if s.ByVariant() {
		c.Heading = "variant"
	}
	if s.manyVias {
		c.Heading += ", via"
	}
	c.Text = true
	return c
}

func (s Sheet) column(above, heading string, cell func(Result) string) Column {
	c := Column{Above: above, Heading: heading}
	for _, r := range s.Results {
		c.Cells = append(c.Cells, cmp.Or(cell(r), blank))
	}
	return c
}

func (s Sheet) backends() Column {
	c := s.column("", "backend", func(r Result) string { return Printable(r.Backend) })
	c.Text = true
	return c
}

// figure is a column in which zero is a measurement.
func (s Sheet) figure(above, heading string, format func(float64) string, get func(Figures) float64) Column {
	return s.column(above, heading, func(r Result) string { return format(get(r.Figures)) })
}

// measured is a column in which zero means that nothing was measured.
func (s Sheet) measured(above, heading string, format func(float64) string, get func(Figures) float64) Column {
	return s.column(above, heading, func(r Result) string {
		if v := get(r.Figures); v > 0 {
			return format(v)
		}
		return blank
	})
}

func (s Sheet) latencies(of string, get func(Figures) Latency) []Column {
	return []Column{
		s.measured(of, "p50", FormatMicros, func(f Figures) float64 { return get(f).P50 }),
		s.measured(of, "p99", FormatMicros, func(f Figures) float64 { return get(f).P99 }),
		s.measured(of, "p99.9", FormatMicros, func(f Figures) float64 { return get(f).P999 }),
		s.measured(of, "max", FormatMicros, func(f Figures) float64 { return get(f).Max }),
	}
}

func (s Sheet) queueLock(above, heading string, format func(float64) string, get func(SyncRepFigures) float64) Column {
	return s.column(above, heading, func(r Result) string {
		if r.SyncRepFigures == nil {
			return blank
		}
		return format(get(*r.SyncRepFigures))
	})
}

// baselineCell fills the cell that would compare a baseline with itself.
const baselineCell = "baseline"

// ratios returns a column for each contrast.
func (s Sheet) ratios(above string, figure func(Figures) float64, contrasts ...contrast) (columns []Column) {
	for _, c := range contrasts {
		column := s.column(above, "vs "+c.baseline, func(r Result) string {
			if c.baselineOf(r) == r.Choices() {
				return baselineCell
			}
			return c.ratio(r, figure).String()
		})
		column.Text = true
		columns = append(columns, column)
	}
	return columns
}

// isUndecided reports whether throughput left a question open, which CPU time may answer.
func (s Sheet) isUndecided(c contrast) bool {
	return slices.ContainsFunc(s.Results, func(r Result) bool {
		ratio := c.ratio(r, throughput)
		return ratio.Pairs > 1 && ratio.Undecided()
	})
}

// groupedShare says how much of the rate beside it has to do with waking.
func (s Sheet) groupedShare() Column {
	return s.column("commits", "grouped", func(r Result) string {
		if r.GroupFigures == nil {
			return blank
		}
		return FormatPercent(r.GroupedFraction)
	})
}

// groups is the histogram of sizes, with a column for each bucket in use.
func (s Sheet) groups() (columns []Column) {
	if slices.ContainsFunc(s.Results, func(r Result) bool { return r.withExtras().HeldFraction > 0 }) {
		columns = append(columns, s.column("time", "held", func(r Result) string { return FormatPercent(r.withExtras().HeldFraction) }))
	}
	var buckets []SizeBucket
	for _, r := range s.Results {
		buckets = addBuckets(buckets, r.withExtras().GroupSizes)
	}
	for _, bucket := range buckets {
		heading := fmt.Sprint(bucket.Min)
		if bucket.Max > bucket.Min {
			heading += fmt.Sprint("-", bucket.Max)
		}
		columns = append(columns, s.column("size", heading, func(r Result) string {
			var here, total float64
			for _, b := range r.withExtras().GroupSizes {
				total += float64(b.Groups)
				if b.Min == bucket.Min && b.Max == bucket.Max {
					here += float64(b.Groups)
				}
			}
			switch {
			case here == 0:
				return blank
			case here < total/100:
				return "<1%"
			}
			return fmt.Sprintf("%.0f%%", 100*here/total)
		}))
	}
	return columns
}
