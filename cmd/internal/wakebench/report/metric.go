package report

import (
	"slices"
	"strings"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// A metric is a figure that can be charted.
type metric struct {
	title  string
	format func(float64) string
	// get returns unmeasured for a figure that a run does not have.
	get func(result.Figures) float64
}

// unmeasured is negative, which no figure is.
const unmeasured = -1

// measured is for a time, of which 0 means that it was not taken.
func measured(us float64) float64 {
	if us == 0 {
		return unmeasured
	}
	return us
}

func throughput(s result.Sheet) metric {
	title := strings.ToUpper(s.Op()[:1]) + s.Op()[1:] + "s per second"
	return metric{title, result.FormatNumber, func(f result.Figures) float64 { return f.OpsPerSec }}
}

var (
	tailLatency = metric{"Latency, 99th percentile", result.FormatMicros,
		func(f result.Figures) float64 { return measured(f.Latency.P99) }}
	leaderCost = metric{"Leader's time per waiter", result.FormatMicros,
		func(f result.Figures) float64 { return measured(f.LeaderNSPerWaiter / 1000) }}
	cpuCost = metric{"CPU time per commit", result.FormatMicros,
		func(f result.Figures) float64 { return measured(f.CPUUSPerOp) }}
	grouped = metric{"Commits that went through a group", result.FormatPercent,
		func(f result.Figures) float64 {
			if f.GroupFigures == nil {
				return unmeasured
			}
			return f.GroupedFraction
		}}
	senderLocks = metric{"Senders' lock acquisitions per commit", result.FormatNumber,
		ofQueueLock(func(f result.SyncRepFigures) float64 { return f.SenderLocksPerOp })}
	blocked = metric{"Lock acquisitions that blocked", result.FormatPercent,
		ofQueueLock(func(f result.SyncRepFigures) float64 { return f.BlockedFraction })}
)

func ofQueueLock(get func(result.SyncRepFigures) float64) func(result.Figures) float64 {
	return func(f result.Figures) float64 {
		if f.SyncRepFigures == nil {
			return unmeasured
		}
		return get(*f.SyncRepFigures)
	}
}

// at returns r's median of m, with the range of the runs that measured it. It returns
// false if there is none.
func (m metric) at(x float64, r result.Result) (point, bool) {
	y := m.get(r.Figures)
	samples := append(slices.DeleteFunc(r.Samples(m.get), func(v float64) bool { return v == unmeasured }), y)
	return point{x, y, slices.Min(samples), slices.Max(samples)}, y != unmeasured
}

// shows reports whether a chart of the results would have anything but zeros.
func (m metric) shows(results []result.Result) bool {
	return slices.ContainsFunc(results, func(r result.Result) bool { return m.get(r.Figures) > 0 })
}
