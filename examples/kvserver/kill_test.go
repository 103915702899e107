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
// request has an answer. Nothing times out, and no later kill or request comes to
// the rescue, so a lost wake hangs its round. A writer's death may cause no error.
func TestKillsLoseNoWriteRepeatNoneAndCrossNoReply(t *testing.T) {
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
	kills, hits, caught := map[string]int{}, map[string]int{}, map[string]int64{}
	for i := range rounds {
		victim, pid := "server", s.cmd.Process.Pid
		switch {
		case i == rounds/2:
		case i%2 == 0:
			victim = "writer"
			pid = s.leader(deaths[victim] + 1)
		default:
			victim = fmt.Sprint("worker ", rand.IntN(workers))
			pid = s.pid(victim, deaths[victim]+1)
		}
		kind, _, _ := strings.Cut(victim, " ")
		r := &round{addr: s.addr, victim: kind, pid: pid, killAt: users + rand.Int64N(users*requests/2)}
		r.run(t, crowd, (*user).burst)

		answered += r.answered.Load()
		kills[kind]++
		if n := r.caught.Load(); n > 0 {
			hits[kind]++
			caught[kind] += n
		}
		if kind == "server" {
			s.exits(-1)
			s, deaths = boot()
		} else {
			deaths[victim]++
			s.await(victim+"( .)? ended: signal: killed", deaths[victim])
		}
	}
	if strings.Contains(s.said(), "exit status") {
		t.Error("a child ended by itself")
	}

	// What a new server finds in the file is what was stored.
	s.stop()
	s, _ = boot()
	audit := &round{addr: s.addr}
	audit.run(t, crowd, (*user).audit)

	t.Logf("%d requests answered, and %d keys audited", answered, audit.answered.Load())
	for _, kind := range []string{"writer", "worker", "server"} {
		t.Logf("%s: %d kills, of which %d caught %d requests in flight", kind, kills[kind], hits[kind], caught[kind])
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
	caught   atomic.Int64 // requests that were in flight at the kill, and lost to it unless it hit a writer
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
	begunBeforeKill := !r.killed.Load()
	status, body, err = u.call(r.addr, method, key, value)
	killed := r.killed.Load()
	if begunBeforeKill && killed && (err != nil || r.victim == "writer") {
		r.caught.Add(1)
	}
	switch {
	case err == nil && status < http.StatusInternalServerError:
		if r.answered.Add(1) == r.killAt {
			r.killed.Store(true)
			err = syscall.Kill(r.pid, syscall.SIGKILL)
		}
		return status, body, err
	case killed && r.victim != "writer" && err != nil && !errors.Is(err, os.ErrDeadlineExceeded):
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
	caller
	id      int
	records []*record

	counter, count int // which counter it adds to, and the value of that
}

// burst reads before each write, which would otherwise cover up a lost one.
func (u *user) burst(r *round) error {
	for range requests / 3 {
		if n := len(u.records); n == 0 || len(u.records[n-1].states) > 1 || rand.IntN(16) == 0 {
			u.records = append(u.records, &record{fmt.Sprintf("%d/%d", u.id, n), []state{{}}})
		}
		rec := u.records[len(u.records)-1]
		err := u.read(r, rec)
		if err == nil {
			err = u.write(r, rec)
		}
		if err == nil {
			err = u.increment(r)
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

func (u *user) increment(r *round) error {
	key := fmt.Sprintf("%d/counter/%d", u.id, u.counter)
	status, body, err := r.do(u, http.MethodPost, key, nil)
	if err != nil {
		u.counter, u.count = u.counter+1, 0 // it could still land
		return err
	}
	if u.count++; status != http.StatusOK || string(body) != fmt.Sprint(u.count) {
		return fmt.Errorf("POST %s: status %d with %q, want %d", key, status, body, u.count)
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
