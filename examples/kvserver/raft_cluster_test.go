//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

const snapshotEntries = 32

// A cluster is three servers on loopback.
type cluster struct {
	t          *testing.T
	dbs, peers [3]string
	nodes      [3]*server
}

// newCluster starts nothing.
func newCluster(t *testing.T) *cluster {
	c := &cluster{t: t}
	for i := range c.nodes {
		// On a loopback address that nobody else uses, a free port stays free.
		listener, err := net.Listen("tcp", fmt.Sprintf("127.%d.%d.%d:0", 1+rand.IntN(250), rand.IntN(250), 1+i))
		must(t, err)
		c.dbs[i], c.peers[i] = filepath.Join(t.TempDir(), "kv.db"), listener.Addr().String()
		must(t, listener.Close())
	}
	return c
}

func (c *cluster) args(i int, more ...string) []string {
	// Callers go on dialling a killed node's HTTP port, so no other test's server may be given it.
	host, _, _ := strings.Cut(c.peers[i], ":")
	return append([]string{
		"-addr", host + ":0", "-workers", "2", "-raft", c.peers[i], "-raft-peers", strings.Join(c.peers[:], ","),
		"-raft-timeout", "250ms", "-raft-snapshot", fmt.Sprint(snapshotEntries),
	}, more...)
}

func (c *cluster) start(i int, args ...string) *server {
	c.t.Helper()
	c.nodes[i] = start(c.t, c.dbs[i], c.args(i, args...)...)
	return c.nodes[i]
}

func (c *cluster) startAll() *cluster {
	c.t.Helper()
	for i := range c.nodes {
		c.start(i)
	}
	return c
}

var leaderLine = regexp.MustCompile(`the Raft leader of term (\d+) is (\S+)\n`)

// raftLeader returns the leader of the latest term that any node has told of.
func (c *cluster) raftLeader() (node int) {
	latest := 0
	eventually(c.t, "there is a Raft leader", func() bool {
		for _, s := range c.nodes {
			for _, match := range leaderLine.FindAllStringSubmatch(s.said(), -1) {
				if term := number(c.t, match[1]); term >= latest {
					latest, node = term, slices.Index(c.peers[:], match[2])
				}
			}
		}
		return latest > 0
	})
	return node
}

// signalAll reaches the parent and every child.
func (s *server) signalAll(signal syscall.Signal) {
	s.t.Helper()
	must(s.t, syscall.Kill(-s.cmd.Process.Pid, signal))
}

// snapshotIndex returns the log index of a node's latest finished snapshot.
func (c *cluster) snapshotIndex(i int) (index int) {
	paths, err := filepath.Glob(c.dbs[i] + ".raft/snapshots/*-*-*[0-9]")
	must(c.t, err)
	for _, path := range paths {
		index = max(index, number(c.t, strings.Split(filepath.Base(path), "-")[1]))
	}
	return index
}

func TestOldDatabaseBecomesAClusterAndALaggardGetsASnapshot(t *testing.T) {
	c := newCluster(t)
	c.dbs = [3]string{oldDatabase(t), oldDatabase(t), oldDatabase(t)}
	for _, s := range c.startAll().nodes {
		s.expectOldValues()
	}
	c.nodes[2].stop()

	// Once a node has taken another snapshot, it has cut its log to the one before.
	sum, index := 0, 4*snapshotEntries
	for range 2 {
		eventually(t, "both nodes have a new snapshot", func() bool {
			sum = number(t, c.nodes[0].expect(http.StatusOK, "POST", "/kv/n", ""))
			return min(c.snapshotIndex(0), c.snapshotIndex(1)) > index
		})
		index = max(c.snapshotIndex(0), c.snapshotIndex(1))
	}
	laggard := c.start(2)
	laggard.await("restoring the snapshot", 1)
	laggard.expectOldValues()
	if got := laggard.expect(http.StatusOK, "GET", "/kv/n", ""); got != fmt.Sprint(sum) {
		t.Errorf("the laggard has %s, want %d", got, sum)
	}

	for _, s := range c.nodes {
		s.stop()
	}
	for i := range 2 {
		store, err := openLog(options{db: c.dbs[i]})
		must(t, err)
		if first, err := store.FirstIndex(); first == 1 || err != nil {
			t.Errorf("node %d still has its first log entry: %v", i, err)
		}
		must(t, store.Close())
	}

	// This is the manual's way to change the members.
	data, err := os.ReadFile(c.dbs[2])
	must(t, err)
	c = newCluster(t)
	for _, db := range c.dbs {
		must(t, os.WriteFile(db, data, 0o600))
	}
	for _, s := range c.startAll().nodes {
		if sum++; s.expect(http.StatusOK, "POST", "/kv/n", "") != fmt.Sprint(sum) {
			t.Errorf("the new cluster did not count to %d", sum)
		}
	}
}

func TestFilesThatWouldDivergeAreRefused(t *testing.T) {
	c := newCluster(t)
	c.dbs[0], c.dbs[1] = oldDatabase(t), oldDatabase(t)
	c.start(0)
	c.start(1).expectOldValues()
	empty := c.start(2, "-timeout", "500ms")
	empty.await("not a node that began from the same data", 1)
	empty.expect(http.StatusServiceUnavailable, "GET", "/health", "")

	c.nodes[0].stop()
	launch(t, c.dbs[0]).exits(1).await("belongs to a cluster, and needs -raft", 1)
	launch(t, c.dbs[0], c.args(0, "-raft-peers", c.peers[0])...).exits(1).await("belongs to a cluster with -raft-peers", 1)
	must(t, os.Rename(oldDatabase(t), c.dbs[0]))
	launch(t, c.dbs[0], c.args(0)...).exits(1).await("is not the database that the log", 1)
}

func TestWriteWithNoQuorumIsUncertain(t *testing.T) {
	c := newCluster(t)
	s := c.start(0, "-timeout", "500ms")
	s.leader(1)
	c.start(1).signalAll(syscall.SIGSTOP)
	// A slow writer may not take one in time, and then 503 is right.
	eventually(t, "the writer has taken a request", func() bool {
		var user caller
		defer user.hangUp()
		status, body, err := user.call(s.addr, http.MethodPost, "n", nil)
		if status != http.StatusGatewayTimeout && status != http.StatusServiceUnavailable {
			t.Errorf("got %d %q, %v", status, body, err)
		}
		return status == http.StatusGatewayTimeout
	})
}

func TestRestartOfEachNodeFailsNoRequest(t *testing.T) {
	c := newCluster(t).startAll()
	progress, stop := count(t, c.nodes[:]...)
	defer stop()
	progress()
	leader := c.raftLeader()
	for i := range c.nodes {
		if outcome := c.nodes[(leader+i)%len(c.nodes)].restart(1); outcome != "complete" {
			t.Fatalf("the restart was %s", outcome)
		}
		progress()
	}
}
