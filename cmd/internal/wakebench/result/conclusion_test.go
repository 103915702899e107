package result

import (
	"strings"
	"testing"
)

// The factors by which a mode's six runs differ from its baseline's.
var (
	twice   = []float64{1.9, 2, 2, 2, 2, 2.1}
	half    = []float64{0.4, 0.5, 0.5, 0.5, 0.5, 0.6}
	same    = []float64{1, 1, 1, 1, 1, 1}
	erratic = []float64{0.8, 1.1, 1.2, 1.2, 1.3, 1.4}
	missing = []float64{0, 0, 0, 0, 0, 0}
)

func addFactors(f *File, c Case, rate, tail []float64, ringShare float64) {
	if ringShare > 0.5 {
		c.Backend = ByRing
	}
	for i := range rate {
		f.Add(c, Figures{OpsPerSec: 1000 * rate[i], Latency: Latency{P99: 100 * tail[i]}, RingShare: ringShare})
	}
}

func concluded(f *File) string { return strings.Join(strings.Fields(f.Conclusion()), " ") }

func TestConclusionClaimsOnlyWhatTheIntervalShows(t *testing.T) {
	for _, c := range []struct {
		rate, tail []float64
		ringShare  float64
		want       string
	}{
		{twice, half, 1, "a gain, with 2.00x (1.90-2.10) the commits/s. The tail got shorter: p99 latency was 0.50x (0.40-0.60)."},
		{half, twice, 1, "a loss, with 0.50x (0.40-0.60) the commits/s. The tail got longer: p99 latency was 2.00x (1.90-2.10)."},
		{erratic, same, 1, "the difference in commits/s, 1.20x (0.80-1.40), is noise. The tail stayed level: p99 latency was 1.00x (1.00-1.00)."},
		{same, erratic, 1, "no difference in commits/s beyond 5%, at 1.00x (1.00-1.00). The difference in p99 latency, 1.20x (0.80-1.40), is noise."},
		{twice[:1], half, 1, "1.90x the commits/s in one run, which may be noise. The p99 latency was 0.40x, also in one run."},
		{twice, missing, 0.25, "a gain, with 2.00x (1.90-2.10) the commits/s. The ring carried 25% of the wakes."},
		{twice, half, 0.001, "the ring was idle, carrying under 1% of the wakes, so these runs cannot say what it buys."},
	} {
		f := new(File)
		addFactors(f, Case{Mode: AutoFutex}, same, same, 0)
		addFactors(f, Case{Mode: Auto}, c.rate, c.tail, c.ringShare)
		if got, want := concluded(f), "The ring, for a default user (auto over auto-futex): "+c.want; got != want {
			t.Errorf("got:  %s\nwant: %s", got, want)
		}
		if !strings.HasSuffix(written(t, f, Table), f.Conclusion()) {
			t.Error("the table does not end with its conclusion")
		}
	}
}

func TestMissingModeHasNoSentence(t *testing.T) {
	for modes, want := range map[string]string{
		"per-waiter batched doorbell-futex doorbell auto auto-futex": "batched over per-waiter,doorbell-futex over per-waiter,auto over auto-futex",
		"per-waiter doorbell-futex":                                  "doorbell-futex over per-waiter",
		"per-waiter doorbell":                                        "doorbell over per-waiter",
		"doorbell-futex doorbell auto":                               "doorbell over doorbell-futex",
		"batched doorbell":                                           "",
	} {
		f := new(File)
		for mode := range strings.FieldsSeq(modes) {
			addFactors(f, Case{Mode: mode}, same, same, 1)
		}
		var compared []string
		for _, finding := range f.Sheets()[0].Conclusion() {
			_, pair, _ := strings.Cut(strings.TrimSuffix(finding.Topic, ")"), "(")
			compared = append(compared, pair)
		}
		if got := strings.Join(compared, ","); got != want {
			t.Errorf("%s: compared %q, want %q", modes, got, want)
		}
	}
}

func TestRunWithoutABaselineGivesItsRate(t *testing.T) {
	f := new(File)
	addFactors(f, Case{Mode: Auto}, twice, same, 0)
	if got, want := concluded(f), "The rate was 2k commits/s, with a p99 latency of 100us. Nothing is compared, since no case ran beside its baseline."; got != want {
		t.Errorf("got:  %s\nwant: %s", got, want)
	}
}

func TestSweepHasOneFindingThatNamesItsWorstLoss(t *testing.T) {
	f := new(File)
	for clients := 1; clients <= 100; clients++ {
		rate, share := twice, 1.0
		switch clients {
		case 1:
			share = 0
		case 2:
			rate = []float64{0.9, 0.9, 0.9, 0.9, 0.9, 0.9}
		case 3:
			rate = half
		case 4:
			rate = erratic
		case 50:
			rate = []float64{3, 3, 3, 3, 3, 3}
		}
		addFactors(f, Case{Mode: PerWaiter, Clients: clients}, same, same, 0)
		addFactors(f, Case{Mode: Batched, Clients: clients}, rate, half, share)
	}
	const want = "Batching (batched over per-waiter): in commits/s, a gain in 96 of 99 cases, at best 3.00x (3.00-3.00) with 50 clients in one process; " +
		"a loss in 2, at worst 0.50x (0.40-0.60) with 3 clients in one process; noise in 1. " +
		"The tail (p99 latency) was shorter in all 99 cases, at best 0.50x (0.40-0.60). The ring was idle in 1 other case. " +
		"Among so many comparisons, up to one in twenty shows a difference by chance."
	if got := concluded(f); got != want {
		t.Errorf("got:  %s\nwant: %s", got, want)
	}
}

func TestSettlingCoversTheRingsRatio(t *testing.T) {
	f := new(File)
	addFactors(f, Case{Mode: AutoFutex}, same, same, 0)
	addFactors(f, Case{Mode: Auto}, erratic, same, 1)
	if got := f.Unsettled(); len(got) != 2 {
		t.Errorf("unsettled: %v", got)
	}
	wantInTable(t, f, "vs auto-futex", "auto 100% 1.20x (0.80-1.40) noise")
}
