//go:build linux

package commit

import (
	"fmt"
	"maps"
	"slices"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// Workload is the commit workload. The zero value offers this library's modes.
type Workload struct {
	// Peers adds a mode for each of these transports. They take no payload,
	// and cannot be asynchronous.
	Peers map[string]Transport
	// Carriers adds a mode for each of these.
	Carriers map[string]Carrier
}

// Traits implements [wakebench.Workload].
func (w Workload) Traits() wakebench.Traits {
	return wakebench.Traits{
		Name:      result.Commit,
		PeerModes: slices.Concat(slices.Sorted(maps.Keys(w.Peers)), slices.Sorted(maps.Keys(w.Carriers))),
		Routes:    []string{result.ViaCall, result.ViaAsync, result.ViaGroup, result.ViaSlots},
	}
}

// route returns a transport, a carrier, or for a group neither.
func (w Workload) route(spec wakebench.Spec) (Transport, Carrier) {
	switch {
	case w.Peers[spec.Mode] != nil:
		return w.Peers[spec.Mode], nil
	case w.Carriers[spec.Mode] != nil:
		return nil, w.Carriers[spec.Mode]
	case spec.Via == result.ViaGroup:
		return nil, nil
	case spec.Via == result.ViaSlots:
		return Slots{}, nil
	}
	return nil, Pipeline{}
}

// Size implements [wakebench.Workload].
func (w Workload) Size(spec wakebench.Spec) (size int, err error) {
	switch transport, carrier := w.route(spec); {
	case carrier != nil:
		size, err = carrier.Size(spec)
	case w.Peers[spec.Mode] != nil && (spec.Payload > 0 || spec.Reply > 0 || spec.Async()):
		err = fmt.Errorf("mode %s carries no requests, so it takes none of --payload, --reply and --via async", spec.Mode)
	case spec.Payload > 0:
		err = fmt.Errorf("--via %s carries no requests, so it takes no --payload: use --via call or async", spec.Via)
	case spec.Reply > 0:
		err = fmt.Errorf("--via %s carries no replies, so it takes no --reply: use --via call or async", spec.Via)
	case transport != nil:
		size, err = transport.Size(spec)
	default:
		size = groupedSize(spec)
	}
	return size + ledgerSize(spec), err
}

// Open implements [wakebench.Workload].
func (w Workload) Open(env *wakebench.Env) (wakebench.Instance, error) {
	l, err := openLedger(env)
	if err != nil {
		return nil, err
	}
	switch transport, carrier := w.route(env.Spec); {
	case carrier != nil:
		channel, err := carrier.Open(env)
		return &carried{l, channel, newReplier(env.Spec)}, err
	case transport != nil:
		link, err := transport.Open(env)
		return &signalled{l, link}, err
	}
	return openGrouped(l)
}
