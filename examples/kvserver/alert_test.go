//go:build linux

package main

import (
	"bufio"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/inspect"
	"github.com/wakeup/wakeup/internal/testing/alerttest"
)

const outage = 7 * time.Minute

func (s *server) report() *inspect.Report {
	s.t.Helper()
	report, err := inspect.Read(s.await(`segment: (\S+)\n`, 1))
	must(s.t, err)
	return report
}

// requests describes the pipeline.
func (s *server) requests() inspect.Primitive { return s.report().Primitives[1] }

// watch scrapes the server in both of the ways that its manual gives. Each step ends with the writer idle.
func watch(t *testing.T, s *server) (during func(time.Duration, func()), raised func(...string)) {
	program := filepath.Join(t.TempDir(), "wakestat")
	must(t, exec.Command("go", "build", "-C", "../..", "-buildvcs=false", "-o", program, "./cmd/wakestat").Run())
	exporter := exec.CommandContext(t.Context(), program, "--metrics-addr", "127.0.0.1:0", s.await(`segment: (\S+)\n`, 1))
	said, err := exporter.StderrPipe()
	must(t, err)
	must(t, exporter.Start())
	t.Cleanup(func() { _ = exporter.Wait() }) // the context has killed it
	line, err := bufio.NewReader(said).ReadString('\n')
	must(t, err)
	outside := alerttest.New(t, "../..", strings.TrimSpace(strings.TrimPrefix(line, "wakestat: serving")))
	inside := alerttest.New(t, "../..", "http://"+s.addr+"/metrics")
	return func(d time.Duration, step func()) {
			outside.For(d, func() {
				step()
				eventually(t, "the writer is idle", func() bool { return len(s.requests().Holders) == 1 })
				inside.For(alerttest.Interval, nil)
			})
		}, func(alerts ...string) {
			t.Helper()
			outside.Raised(alerts...)
			inside.Raised(alerts...)
		}
}

func TestOnlyAFullDiskRaisesAnAlert(t *testing.T) {
	s := start(t, filepath.Join(t.TempDir(), "kv.db"), "-workers", "2")
	during, raised := watch(t, s)
	use := func(write int) func() {
		return func() {
			s.expect(write, "PUT", "/kv/a", "value")
			s.expect(http.StatusNotFound, "GET", "/kv/missing", "")
			for range 10 {
				s.expect(http.StatusOK, "GET", "/kv/a", "")
			}
		}
	}
	during(outage, func() {})
	during(outage, use(http.StatusNoContent))
	raised()
	if verdicts := s.report().Verdicts; len(verdicts) != 0 {
		t.Error("a healthy server has", verdicts)
	}

	if name := s.requests().Holders[0].Name; name != "kv writer" {
		t.Errorf("the leader is called %q", name)
	}

	must(t, unix.Prlimit(s.leader(1), unix.RLIMIT_FSIZE, new(unix.Rlimit), nil))
	during(outage, use(http.StatusInternalServerError))
	raised("WakeupPipelineFailing")
	if verdict := s.requests().Verdict; !strings.Contains(verdict, "batches are failing") || !strings.Contains(verdict, "file too large") {
		t.Errorf("the verdict is %q", verdict)
	}
}
