//go:build linux

package peer

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/commit"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

var workload = commit.Workload{Carriers: map[string]commit.Carrier{
	"socket": Socket{}, "gRPC": GRPC{}, "shmipc": Shmipc{}, "batched shmipc": Shmipc{Batched: true}, "cramped shmipc": cramped{},
}}

func TestMain(m *testing.M) {
	wakebench.RunIfChild(workload)
	os.Exit(m.Run())
}

// cramped has slices too small for a request.
type cramped struct{ Shmipc }

func (c cramped) Open(env *wakebench.Env) (commit.Channel, error) {
	channel, err := c.Shmipc.Open(env)
	if err == nil {
		channel.(*shmipcChannel).config.BufferSliceSizes[0].Size = 16
	}
	return channel, err
}

type trial struct {
	mode, via               string
	clients, procs, payload int
}

func (c trial) run(t *testing.T) error {
	t.Setenv("GORACE", "atexit_sleep_ms=0") // or the children would linger for a second
	plan, err := wakebench.NewPlan(workload, wakebench.Options{
		Modes: []string{c.mode}, Vias: []string{c.via}, Clients: []int{c.clients}, Procs: []int{c.procs}, Payloads: []int{c.payload},
		Runs: 1, Settings: wakebench.Settings{Transactions: 200, Watchdog: time.Minute, Reply: c.payload / 2},
	})
	if err != nil {
		return err
	}
	return plan.Run(t.Context(), wakebench.Outputs{Results: new(result.File), Progress: io.Discard})
}

func TestCarriersPassTheWorkloadsChecks(t *testing.T) {
	const large = 64 << 10 // 200 of them overfill a socket, and so split frames
	for _, c := range []trial{
		{"socket", result.ViaCall, 2, 2, large},
		{"socket", result.ViaCall, 50, 0, 0},
		{"socket", result.ViaCall, 400, 2, large},
		{"socket", result.ViaAsync, 400, 2, large},
		{"socket", result.ViaAsync, 1000, 3, 0},
		{"gRPC", result.ViaCall, 50, 2, 0},
		{"gRPC", result.ViaCall, 50, 0, large},
		{"shmipc", result.ViaCall, 50, 0, 0},
		{"shmipc", result.ViaCall, 50, 2, large},
		{"batched shmipc", result.ViaCall, 50, 2, 0},
		{"batched shmipc", result.ViaCall, 50, 2, large},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			if err := c.run(t); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestShmipcsSocketIsNotPassedOffAsSharedMemory(t *testing.T) {
	err := trial{"cramped shmipc", result.ViaCall, 2, 1, 100}.run(t)
	if err == nil || !strings.Contains(err.Error(), errFellBack.Error()) {
		t.Errorf("got %v; want %q", err, errFellBack)
	}
}
