//go:build linux

package wakebench

import "testing"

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
