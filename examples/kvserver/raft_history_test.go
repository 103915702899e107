//go:build linux

package main

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

const (
	faultRounds    = 3
	callersPerNode = 4
	pace           = 20 // answers that each healthy node must give during a fault, and every node after it
	hastyNode      = 0  // has a short -timeout, so that its callers also meet 503 and 504
)

// Faults are paced by answers and not by time, so a slow machine checks as much as a fast one.
func TestClusterIsLinearizableUnderKillsAndStops(t *testing.T) {
	c, h := newCluster(t), &history{t: t, began: time.Now()}
	boot := func(i int) {
		timeout := "1h"
		if i == hastyNode {
			timeout = "400ms"
		}
		h.addrs[i].Store(&c.start(i, "-timeout", timeout).addr)
	}
	for i := range c.nodes {
		boot(i)
	}
	stop := h.run()
	defer stop()
	h.awaitAnswers(-1)

	// A target returns a process to signal, or the negative of a process group.
	whole := func(s *server) int { return -s.cmd.Process.Pid }
	writer := func(s *server) int { return number(t, s.last(`process (\d+) leads\n`)) }
	worker := func(s *server) int { return number(t, s.last(`worker 0 is process (\d+)\n`)) }
	faults := 0
	for round := range faultRounds {
		for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
			for _, f := range []struct {
				target func(*server) int
				offset int // of the node, from the Raft leader
			}{{whole, 0}, {writer, 0}, {writer, 1}, {writer, 2}, {worker, round}} {
				i := (c.raftLeader() + f.offset) % len(c.nodes)
				s := c.nodes[i]
				pid, starts := f.target(s), strings.Count(s.said(), " is process ")
				must(t, syscall.Kill(pid, signal))
				h.awaitAnswers(i)
				switch {
				case signal == syscall.SIGSTOP:
					must(t, syscall.Kill(pid, syscall.SIGCONT))
				case pid < 0:
					s.exits(-1)
					boot(i)
				default:
					s.await(" is process ", starts+1)
					eventually(t, "another writer leads", func() bool { return writer(s) != pid })
				}
				h.awaitAnswers(-1)
				faults++
			}
		}
	}

	// Every node dies at once, and then each must still have every key.
	for _, s := range c.nodes {
		s.signalAll(syscall.SIGKILL)
	}
	stop()
	for i, s := range c.nodes {
		s.exits(-1)
		h.addrs[i].Store(&c.start(i).addr)
	}
	h.audit()

	answered := map[string]int{}
	for _, op := range h.ops {
		if op.Output.(output).known() {
			answered[op.Input.(input).method]++
		}
	}
	t.Logf("%d faults, %d operations on %d keys; answered: %v", faults, len(h.ops), len(h.byKey()), answered)
	for _, method := range methods {
		if answered[method] < faults*pace/4 {
			t.Errorf("only %d of %s were answered", answered[method], method)
		}
	}
	for key, ops := range h.byKey() {
		if result := porcupine.CheckOperationsTimeout(register, ops, patience); result != porcupine.Ok {
			t.Fatalf("the history of key %s is %s:\n%s", key, result, listing(ops))
		}
	}
}

func listing(ops []porcupine.Operation) string {
	var text strings.Builder
	for _, op := range ops {
		fmt.Fprintf(&text, "node %d, %v to %v: %v gave %v\n", op.ClientId, time.Duration(op.Call), time.Duration(op.Return), op.Input, op.Output)
	}
	return strings.ReplaceAll(text.String(), "\n}", "}")
}

// Half are increments, and a repeat of one shows unless a put or a delete comes first.
var methods = []string{"POST", "POST", "POST", "POST", "POST", "GET", "GET", "GET", "PUT", "DELETE"}

type input struct {
	method, key string
	value       int
}

// An output is zero if the request may or may not have taken effect.
type output struct {
	status int
	body   string
}

func (o output) known() bool { return o.status != 0 }

// register is one key. Its state is its value, which is positive, or 0 if it has none.
var register = porcupine.Model{
	Init: func() any { return 0 },
	Step: func(state, in, out any) (bool, any) {
		value, want := state.(int), output{status: http.StatusNoContent}
		switch in := in.(input); {
		case in.method == "PUT":
			value = in.value
		case in.method == "POST":
			value += in.value
			want = output{http.StatusOK, strconv.Itoa(value)}
		case value == 0:
			want = output{http.StatusNotFound, "no such key\n"}
		case in.method == "GET":
			want = output{http.StatusOK, strconv.Itoa(value)}
		default:
			value = 0
		}
		return out == want || !out.(output).known(), value
	},
}

// A history is every request that can have had an effect or has shown a value.
type history struct {
	t        *testing.T
	began    time.Time
	addrs    [3]atomic.Pointer[string]
	answered [3]atomic.Int64

	// The check takes time exponential in a key's uncertain writes, so the keys in use
	// change after every few of those.
	uncertain atomic.Int64

	mu  sync.Mutex
	ops []porcupine.Operation
}

// run keeps callers busy on every node until stop.
func (h *history) run() (stop func()) {
	var stopped atomic.Bool
	var callers sync.WaitGroup
	for i := range callersPerNode * len(h.addrs) {
		callers.Go(func() {
			var c caller
			defer c.hangUp()
			for !stopped.Load() {
				key := fmt.Sprint(h.uncertain.Load()/4, "/", rand.IntN(4))
				h.do(&c, i%len(h.addrs), input{methods[rand.IntN(len(methods))], key, 1 + rand.IntN(1e6)})
			}
		})
	}
	return func() { stopped.Store(true); callers.Wait() }
}

func (h *history) do(c *caller, node int, in input) (answered bool) {
	var value []byte
	if in.method == "PUT" || in.method == "POST" {
		value = fmt.Append(nil, in.value)
	}
	op := porcupine.Operation{ClientId: node, Input: in, Call: int64(time.Since(h.began))}
	status, body, err := c.call(*h.addrs[node].Load(), in.method, in.key, value)
	op.Output, op.Return = output{status, string(body)}, int64(time.Since(h.began))
	answered = err == nil && status < http.StatusInternalServerError
	timedOut := node == hastyNode && (status == http.StatusServiceUnavailable || status == http.StatusGatewayTimeout)
	switch {
	case answered:
		h.answered[node].Add(1)
	case errors.Is(err, errNotSent):
		time.Sleep(10 * time.Millisecond) // the node is down, and others need the processor
		return false
	case errors.Is(err, os.ErrDeadlineExceeded), err == nil && !timedOut:
		h.t.Errorf("node %d, %v: %d %q, %v", node, in, status, body, err)
		return false
	case status == http.StatusServiceUnavailable, in.method == "GET":
		return false // if a write took effect after all, the check finds a value with no cause
	default:
		op.Output, op.Return = output{}, math.MaxInt64
		h.uncertain.Add(1)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops = append(h.ops, op)
	return answered
}

// awaitAnswers waits for more from every node but one.
func (h *history) awaitAnswers(except int) {
	h.t.Helper()
	var before [3]int64
	for i := range before {
		before[i] = h.answered[i].Load()
	}
	for i := range before {
		eventually(h.t, fmt.Sprint("there are answers from node ", i), func() bool { return i == except || h.answered[i].Load() >= before[i]+pace })
	}
}

func (h *history) audit() {
	keys := slices.Collect(maps.Keys(h.byKey()))
	var nodes sync.WaitGroup
	for node := range h.addrs {
		nodes.Go(func() {
			var c caller
			defer c.hangUp()
			for _, key := range keys {
				if !h.do(&c, node, input{method: "GET", key: key}) {
					h.t.Errorf("node %d did not read %s", node, key)
					return
				}
			}
		})
	}
	nodes.Wait()
}

func (h *history) byKey() map[string][]porcupine.Operation {
	keys := map[string][]porcupine.Operation{}
	for _, op := range h.ops {
		key := op.Input.(input).key
		keys[key] = append(keys[key], op)
	}
	return keys
}
