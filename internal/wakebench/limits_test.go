//go:build linux

package wakebench

import (
	"strings"
	"testing"
)

func TestRunThatCannotFitIsRefusedWithTheCause(t *testing.T) {
	limits := Limits{Threads: Limit{2000, "few threads"}, Memory: Limit{1 << 30, "little memory"}, Files: Limit{256, "few files"}}
	for _, c := range []struct {
		spec Spec
		want string
	}{
		{Spec{Mode: "doorbell", Clients: 4096, Procs: 8}, ""},
		{Spec{Mode: "per-waiter", Clients: 1000, Procs: 8}, ""},
		{Spec{Mode: "per-waiter", Clients: 4096, Procs: 8}, "few threads leaves 2000"},
		{Spec{Mode: "batched", Clients: 20_000, Procs: 0}, "raise --procs"},
		{Spec{Mode: "doorbell", Clients: 500_000, Procs: 8}, "little memory leaves 1024 MiB"},
		{Spec{Mode: "doorbell", Via: "async", Clients: MaxClients, Procs: 8, Payload: 1 << 20}, ""},
		{Spec{Mode: "doorbell", Via: "call", Clients: 4096, Procs: 8, Payload: 1 << 20}, "a smaller --payload"},
		{Spec{Mode: "doorbell", Clients: 150, Procs: 150}, "few files allows 256"},
	} {
		err := limits.admit(c.spec, 1<<20)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: error %v, want %q", c.spec, err, c.want)
		}
	}
}

func TestHostsShareOutEveryClientOnce(t *testing.T) {
	for _, spec := range []Spec{{Clients: 1}, {Clients: 7, Procs: 3}, {Clients: 1000, Procs: 1000}, {Clients: MaxClients, Procs: 999}} {
		next := 0
		for host := range spec.Hosts() {
			first, end := spec.ClientRange(host)
			if first != next || end <= first || end-first > spec.ClientsPerHost() {
				t.Fatalf("%v: host %d has [%d, %d)", spec, host, first, end)
			}
			next = end
		}
		if next != spec.Clients {
			t.Errorf("%v: %d clients have a host", spec, next)
		}
	}
}
