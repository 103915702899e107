//go:build linux

package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

const (
	rounds   = 101 // the middle one kills the whole server
	users    = 32
	requests = 12 // by each user in a round
	workers  = 3
)

// Each round kills one process in the middle of a burst, and ends only when every
// request has an answer. Nothing times out or is sent again, and no later kill
// or request comes to the rescue, so a lost wake hangs its round.
func TestKillsLoseNoWriteAndCrossNoReply(t *testing.T) {
	db := filepath.Join(t.TempDir(), "kv.db")
	boot := func() (*server, map[string]int) {
		return start(t, db, "-workers", fmt.Sprint(workers)), map[string]int{}
	}
	s, deaths := boot()
	crowd := make([]*user, users)
	for i := range crowd {
		crowd[i] = &user{id: i}
	}

	var answered int64
	kills, hits, cut := map[string]int{}, map[string]int{}, map[string]int64{}
	for i := range rounds {
		victim, pid := "server", s.cmd.Process.Pid
		if i != rounds/2 {
			victim = []string{"writer", fmt.Sprint("worker ", rand.IntN(workers))}[i%2]
			pid = s.pid(victim, deaths[victim]+1)
		}
		kind, _, _ := strings.Cut(victim, " ")
		r := &round{addr: s.addr, victim: kind, pid: pid, killAt: users + rand.Int64N(users*requests/2)}
		r.run(t, crowd, (*user).burst)

		answered += r.answered.Load()
		kills[kind]++
		if n := r.cut.Load(); n > 0 {
			hits[kind]++
			cut[kind] += n
		}
		if kind == "server" {
			s.exits(-1)
			s, deaths = boot()
		} else {
			deaths[victim]++
			s.await(victim+" ended: signal: killed", deaths[victim])
		}
	}
	if strings.Contains(s.said(), "exit status") {
		t.Error("a child ended by itself")
	}

	// What a new server finds in the file is what was stored.
	must(t, s.cmd.Process.Signal(syscall.SIGTERM))
	s.exits(0)
	s, _ = boot()
	audit := &round{addr: s.addr}
	audit.run(t, crowd, (*user).audit)

	t.Logf("%d requests answered, and %d keys audited", answered, audit.answered.Load())
	for _, kind := range []string{"writer", "worker", "server"} {
		t.Logf("%s: %d kills, of which %d cut %d requests short", kind, kills[kind], hits[kind], cut[kind])
		if hits[kind] == 0 && kind != "server" { // one kill alone may miss
			t.Errorf("no kill of a %s hit a request in flight", kind)
		}
	}
	if answered < rounds*users*requests/2 {
		t.Error("too few requests were answered")
	}
}

// A round is one burst of requests, and the kill that interrupts it.
type round struct {
	addr   string
	victim string // "writer", "worker", "server" or none
	pid    int
	killAt int64 // the answer that sets off the kill

	killed   atomic.Bool
	answered atomic.Int64
	cut      atomic.Int64 // requests that were in flight at the kill, and lost to it
}

func (r *round) run(t *testing.T, crowd []*user, act func(*user, *round) error) {
	t.Helper()
	var wg sync.WaitGroup
	for _, u := range crowd {
		wg.Go(func() {
			defer u.hangUp()
			if err := act(u, r); err != nil {
				t.Errorf("in a round that kills %q: %v", r.victim, err)
			}
		})
	}
	if wg.Wait(); t.Failed() {
		t.FailNow()
	}
}

// errCut is a failure that the round's kill explains. The request may have run.
var errCut = errors.New("cut short")

// do makes one request. Any failure but errCut is the server's fault.
func (r *round) do(u *user, method, key string, value []byte) (status int, body []byte, err error) {
	if u.conn == nil {
		u.conn, err = dial(r.addr)
	}
	if err == nil {
		err = u.conn.send(method, "/kv/"+key, value)
	}
	sentBeforeKill := err == nil && !r.killed.Load()
	if err == nil {
		status, body, err = u.conn.receive()
	}
	switch killed := r.killed.Load(); {
	case err == nil && status < http.StatusInternalServerError:
		if r.answered.Add(1) == r.killAt {
			r.killed.Store(true)
			err = syscall.Kill(r.pid, syscall.SIGKILL)
		}
		return status, body, err
	case killed && r.victim != "worker" && err == nil && status == http.StatusBadGateway:
		r.cut.Add(1)
		return 0, nil, errCut
	case killed && r.victim != "writer" && err != nil && !errors.Is(err, os.ErrDeadlineExceeded):
		if u.hangUp(); sentBeforeKill {
			r.cut.Add(1)
		}
		return 0, nil, errCut
	}
	return 0, nil, fmt.Errorf("%s %s: status %d, %.100q, error %v", method, key, status, body, err) //nolint:errorlint // it may be nil
}

// A state is the digest of a key's value, or zero if it has none.
type state [sha256.Size]byte

// A record is a key, and the states that it may be in: one, until a write is cut
// short. That write could land after a later one, so the key gets no more.
type record struct {
	key    string
	states []state
}

// A user owns its keys, so it knows what every reply must be.
type user struct {
	id      int
	conn    *conn
	records []*record
}

func (u *user) hangUp() {
	if u.conn != nil {
		u.conn.Close()
		u.conn = nil
	}
}

// burst reads before each write, which would otherwise cover up a lost one.
func (u *user) burst(r *round) error {
	for range requests / 2 {
		if n := len(u.records); n == 0 || len(u.records[n-1].states) > 1 || rand.IntN(16) == 0 {
			u.records = append(u.records, &record{fmt.Sprintf("%d/%d", u.id, n), []state{{}}})
		}
		rec := u.records[len(u.records)-1]
		err := u.read(r, rec)
		if err == nil {
			err = u.write(r, rec)
		}
		if err != nil && !errors.Is(err, errCut) {
			return err
		}
	}
	return nil
}

func (u *user) audit(r *round) error {
	for _, rec := range u.records {
		if err := u.read(r, rec); err != nil {
			return err
		}
	}
	return nil
}

func (u *user) read(r *round, rec *record) error {
	status, body, err := r.do(u, http.MethodGet, rec.key, nil)
	switch {
	case err != nil:
		return err
	case status == http.StatusOK && slices.Contains(rec.states, sha256.Sum256(body)):
	case status == http.StatusNotFound && slices.Contains(rec.states, state{}):
	default:
		return fmt.Errorf("GET %s: status %d with %d bytes, %.40q, is not what was last written", rec.key, status, len(body), body)
	}
	return nil
}

func (u *user) write(r *round, rec *record) error {
	method, want, value, next := http.MethodDelete, http.StatusNoContent, []byte(nil), state{}
	if rand.IntN(5) > 0 {
		method, value = http.MethodPut, newValue(rec.key)
		next = sha256.Sum256(value)
	} else if rec.states[0] == (state{}) {
		want = http.StatusNotFound
	}
	status, _, err := r.do(u, method, rec.key, value)
	if err != nil {
		rec.states = append(rec.states, next)
		return err
	}
	if rec.states[0] = next; status != want {
		return fmt.Errorf("%s %s: status %d, want %d", method, rec.key, status, want)
	}
	return nil
}

// newValue returns from no bytes to maxValue, mostly few, that name their key.
func newValue(key string) []byte {
	size := rand.IntN(1 << rand.IntN(15))
	if rand.IntN(32) == 0 {
		size = min(rand.IntN(2<<(14+rand.IntN(7))), maxValue)
	}
	unit := fmt.Appendf(nil, "%s:%x;", key, rand.Uint64())
	return bytes.Repeat(unit, size/len(unit)+1)[:size]
}
