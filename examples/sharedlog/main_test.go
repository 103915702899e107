//go:build linux

package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/examples/internal/programtest"
)

func TestMain(m *testing.M) { programtest.Main(m, main) }

type writer struct {
	*programtest.Program
	t            *testing.T
	segment, url string
}

// join returns once a new process is ready for lines.
func join(t *testing.T, path string) writer {
	t.Helper()
	w := writer{Program: programtest.Start(t, "-metrics", "127.0.0.1:0", path), t: t}
	w.segment = w.Said(`segment: (\S+)\n`)
	t.Cleanup(func() { os.Remove(w.segment) })
	w.url = w.Said(`metrics: (\S+)\n`)
	return w
}

func (w writer) awaitMetric(line string) {
	w.t.Helper()
	w.Await(line, func() bool {
		response, err := http.Get(w.url)
		programtest.Must(w.t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		programtest.Must(w.t, err)
		return strings.Contains(string(text), "\n"+line+"\n")
	})
}

// leadAndStall leaves w inside the batch function, waiting for the file's lock.
func (w writer) leadAndStall(path string) (unlock func()) {
	w.t.Helper()
	file, err := os.Open(path)
	programtest.Must(w.t, err)
	programtest.Must(w.t, unix.Flock(int(file.Fd()), unix.LOCK_EX))
	w.Send("never acknowledged")
	blocked := regexp.MustCompile(fmt.Sprintf(`-> FLOCK +ADVISORY +WRITE +%d `, w.PID()))
	w.Await("the leader stall", func() bool {
		locks, err := os.ReadFile("/proc/locks")
		programtest.Must(w.t, err)
		return blocked.Match(locks)
	})
	return func() { file.Close() }
}

func TestOneProcessExportsTheCommitsOfAll(t *testing.T) {
	dir := t.TempDir()
	path, alias := filepath.Join(dir, "log"), filepath.Join(dir, "alias")
	programtest.Must(t, os.Symlink(path, alias))
	a, b, stranger := join(t, path), join(t, alias), join(t, filepath.Join(dir, "another"))
	a.Send("a1", "a2").AwaitLines(2)
	b.Send("b1", "b2", "b3").Exits(0)
	stranger.Send("elsewhere").Exits(0)

	a.awaitMetric(`wakeup_group_size_sum{source="commits"} 5`)
	a.awaitMetric(`wakeup_peer_deaths_total{source="clients"} 0`)
	a.Exits(0)
	programtest.CheckLog(t, path, []string{"a1", "a2", "b1", "b2", "b3"})
}

func TestSurvivorRepairsAfterLeaderIsKilled(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	leader, survivor := join(t, path), join(t, path)
	leader.Send("before").AwaitLines(1)
	unlock := leader.leadAndStall(path)
	survivor.Send("after")
	survivor.awaitMetric(`wakeup_waiters{source="clients"} 1`)

	programtest.Tear(t, path)
	leader.Kill()
	unlock()

	survivor.AwaitLines(1)
	survivor.awaitMetric(`wakeup_peer_deaths_total{source="clients"} 1`)
	survivor.Exits(0)
	programtest.CheckLog(t, path, []string{"before", "after"})
}

func TestRestartAfterTheOnlyProcessIsKilledLeading(t *testing.T) {
	for _, segment := range []string{"kept", "deleted"} {
		t.Run("segment "+segment, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "log")
			first := join(t, path)
			first.Send("before").AwaitLines(1)
			unlock := first.leadAndStall(path)
			programtest.Tear(t, path)
			first.Kill()
			unlock()
			if segment == "deleted" {
				programtest.Must(t, os.Remove(first.segment))
			}
			join(t, path).Send("after").Exits(0)
			programtest.CheckLog(t, path, []string{"before", "after"})
		})
	}
}

func TestNoSecondLeaderStartsOnceTheSegmentIsDeleted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	w := join(t, path)
	programtest.Must(t, os.Remove(w.segment))
	programtest.Start(t, path).Exits(1).Said("lost its name")
	w.Send("after").AwaitLines(1)
}

func TestRandomKillsLoseNoAcknowledgedRecord(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	random := rand.New(rand.NewPCG(1, 0))
	var running []writer
	var acknowledged []string
	for life := range 8 {
		w := join(t, path)
		w.Flood(fmt.Sprint(life))
		if running = append(running, w); len(running) < 3 {
			continue
		}
		time.Sleep(time.Duration(random.Int64N(int64(10 * time.Millisecond))))
		victim := random.IntN(len(running))
		running[victim].Kill()
		acknowledged = append(acknowledged, running[victim].Stdout.Lines()...)
		running = slices.Delete(running, victim, victim+1)
		for _, w := range running {
			w.AwaitLines(len(w.Stdout.Lines()) + 2*clients) // more than were under way
		}
	}
	for _, w := range running {
		acknowledged = append(acknowledged, w.Exits(0).Stdout.Lines()...)
	}
	programtest.CheckLog(t, path, acknowledged)
}

func TestBusyPortIsAnError(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	programtest.Must(t, err)
	defer listener.Close()
	p := programtest.Start(t, "-metrics", listener.Addr().String(), filepath.Join(t.TempDir(), "log")).Exits(1)
	programtest.Must(t, os.Remove(p.Said(`segment: (\S+)\n`)))
	p.Said("address already in use")
}
