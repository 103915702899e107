//go:build linux

package wakebench

import (
	"math"
	"strconv"
	"strings"
	"testing"
)

func unlimited() Limits {
	none := Limit{Left: math.MaxInt64}
	return Limits{none, none, none, none, none, none, goRuntime{maxProcs: 2, threads: 5}}
}

// An admission wants the refusal to have some text, or with none to be admitted.
type admission struct {
	spec Spec
	want string
}

func checkAdmissions(t *testing.T, limits Limits, cases []admission) {
	t.Helper()
	for _, c := range cases {
		err := limits.admit(c.spec, 1<<20)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: error %v, want %q", c.spec, err, c.want)
		}
	}
}

func TestRunThatCannotFitIsRefusedWithTheCause(t *testing.T) {
	limits := unlimited()
	limits.Threads, limits.Memory, limits.Files = Limit{2000, "few threads"}, Limit{1 << 30, "little memory"}, Limit{200, "few files"}
	checkAdmissions(t, limits, []admission{
		{Spec{Mode: "doorbell", Clients: 4096, Procs: 8}, ""},
		{Spec{Mode: "per-waiter", Clients: 1000, Procs: 8}, ""},
		{Spec{Mode: "per-waiter", Clients: 4096, Procs: 8}, "few threads leaves 2000"},
		{Spec{Mode: "doorbell", Clients: 500_000, Procs: 8}, "little memory leaves 1024 MiB"},
		{Spec{Mode: "doorbell", Via: "async", Clients: MaxClients, Procs: 8, Payload: 1 << 20}, ""},
		{Spec{Mode: "doorbell", Via: "call", Clients: 4096, Procs: 8, Payload: 1 << 20}, "a smaller --payload"},
		{Spec{Mode: "doorbell", Clients: 150, Procs: 150}, "few files leaves 200"},
		{Spec{Workload: "commit", Mode: "doorbell", Clients: 60_000, Procs: 8}, ""},
		{Spec{Workload: "groupclear", Mode: "doorbell", Clients: 60_000, Procs: 8}, "little memory"},
		{Spec{Workload: "syncrep", Mode: "per-waiter", Clients: 1500, Procs: 1, Settings: Settings{Standbys: 1}}, ""},
		{Spec{Workload: "syncrep", Mode: "per-waiter", Clients: 1500, Procs: 1, Settings: Settings{Standbys: 50}}, "few threads"},
		{Spec{Workload: "syncrep", Mode: "doorbell", Clients: 1, Procs: 1, Settings: Settings{Standbys: 64}}, "few files"},
		{Spec{Workload: "replay", Mode: "per-waiter", Settings: Settings{Senders: 2000}}, "fewer --senders"},
	})
}

func TestLeadersOwnWaitersCountAgainstItsThreadSlots(t *testing.T) {
	var cases []admission
	for most, specs := range map[int][]Spec{
		8190: {{Workload: "commit", Procs: 1}, {Workload: "commit", Via: "group"}},
		8189: {{Workload: "commit", Via: "call"}, {Workload: "groupclear"}},
		8184: {{Workload: "syncrep", Settings: Settings{Standbys: 3}}},
	} {
		for _, spec := range specs {
			spec.Mode, spec.Clients = "batched", most
			cases = append(cases, admission{spec, ""})
			spec.Clients++
			cases = append(cases, admission{spec, "the limit is " + strconv.Itoa(most)})
		}
	}
	checkAdmissions(t, unlimited(), cases)
}

func TestThreadsOfTheCLibraryNeedAddressSpace(t *testing.T) {
	limits := unlimited()
	limits.addressSpace = Limit{2 << 30, "little space"}
	threads := Spec{Mode: "per-waiter", Clients: 4096, Procs: 8}
	checkAdmissions(t, limits, []admission{{threads, ""}, {Spec{Mode: "doorbell", Clients: 500_000, Procs: 1}, "little space"}})
	limits.runtime.cStack, limits.runtime.cArenas = 8<<20, 16
	checkAdmissions(t, limits, []admission{{threads, "little space"}, {Spec{Mode: "doorbell", Clients: 4096, Procs: 8}, ""}})
}
