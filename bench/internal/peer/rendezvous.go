//go:build linux

package peer

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/shm"
)

// A rendezvous is the run's own Unix socket, where workers find the leader.
type rendezvous struct {
	env      *wakebench.Env
	address  *net.UnixAddr
	listener *net.UnixListener // in the leader's process
}

// rendezvousSize is the Size of a carrier that has nothing else in the segment.
func rendezvousSize(spec wakebench.Spec) (int, error) {
	if spec.Timeout > 0 {
		return 0, fmt.Errorf("mode %s has no timeouts", spec.Mode)
	}
	return shm.SizeOf[uint64](1), nil
}

func openRendezvous(env *wakebench.Env) (*rendezvous, error) {
	name, err := shm.Slice[uint64](env.Segment, "peer.socket", 1)
	if err != nil {
		return nil, err
	}
	leads := env.Role == wakebench.RoleLeader
	if leads {
		name[0] = rand.Uint64()
	}
	// The name is abstract, so it leaves no file.
	r := &rendezvous{env: env, address: &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@wakeup-bench-%x", name[0])}}
	if leads {
		r.listener, err = net.ListenUnix("unix", r.address)
	}
	return r, err
}

// acceptAll gives use the connection of each process that has clients.
func (r *rendezvous) acceptAll(ctx context.Context, use func(*net.UnixConn) error) error {
	defer r.listener.Close()
	defer context.AfterFunc(ctx, func() { r.listener.Close() })()
	for range r.env.Spec.Hosts() {
		conn, err := r.listener.AcceptUnix()
		if err != nil {
			return errors.Join(err, ctx.Err())
		}
		if err := use(conn); err != nil {
			return err
		}
	}
	return nil
}

// clients returns how many this process has.
func (r *rendezvous) clients() int {
	first, end := r.env.Spec.ClientRange(r.env.Host)
	return end - first
}
