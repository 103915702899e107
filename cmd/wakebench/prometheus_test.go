//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/internal/testing/testenv"
)

func TestPrometheusScrapesALiveRun(t *testing.T) {
	testenv.Slow(t)
	if testing.Short() {
		t.Skip("Prometheus takes five seconds to make its first scrape")
	}
	program := testenv.Program(t, "prometheus")
	in := start(t, "syncrep -c 8 --procs 2 --mode doorbell-futex --flush 1ms -t 2000 --warmup 0 --runs 1 --watchdog 1h"+
		" --format json --metrics-addr 127.0.0.1:0 --metrics-linger 1h").underway()

	// The run stands still, part done, until the server has seen it.
	leader := in.child("leader", 0)
	must(t, unix.Kill(leader, unix.SIGSTOP))
	server := startPrometheus(in, program)
	const (
		run     = `job="wakeup",workload="syncrep",mode="doorbell-futex"`
		flushed = `wakeup_group_size_sum{source="flush",` + run + `}`
	)
	midway := server.await(flushed)
	server.await(`wakeup_peers{` + run + `} >= 4`) // the supervisor, the leader and the workers
	must(t, unix.Kill(leader, unix.SIGCONT))

	// A scrape that follows the one in which the children are gone has the final totals.
	in.Await("results", func() bool { return json.Valid([]byte(in.Stdout.String())) })
	completed := float64(in.results().Results[0].Completed)
	server.await(`wakeup_peers{` + run + `} == 1`)
	server.await(`timestamp(up) > ` + strconv.FormatFloat(server.await(`timestamp(up)`), 'f', -1, 64))
	if midway <= 0 || midway >= completed {
		t.Errorf("midway the server saw %v of %v commits", midway, completed)
	}
	for _, query := range []string{
		flushed,
		`wakebench_operations_total{` + run + `}`,
	} {
		if got := server.await(query); got != completed {
			t.Errorf("%s = %v, but the run completed %v", query, got, completed)
		}
	}
	matches(t, scrape(t, server.url+"/api/v1/rules"), "WakeupFellBackFromRing", "WakeupPipelineStalled", "WakeupPeerDied")

	must(t, in.Signal(unix.SIGTERM))
	in.exits(0)
}

type prometheusServer struct {
	target *invocation
	url    string
}

// startPrometheus runs the shipped config, with only the target's port changed.
func startPrometheus(in *invocation, program string) prometheusServer {
	t := in.t
	t.Helper()
	target, err := url.Parse(in.metricsURL())
	must(t, err)
	dir := t.TempDir()
	for _, name := range []string{"prometheus.yml", "alerts.yml"} {
		shipped, err := os.ReadFile("../../deploy/prometheus/" + name)
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(strings.ReplaceAll(string(shipped), "127.0.0.1:9464", target.Host)), 0o600))
	}

	var log child.Output
	cmd := exec.CommandContext(t.Context(), program, "--config.file", filepath.Join(dir, "prometheus.yml"),
		"--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", "127.0.0.1:0")
	cmd.Stderr = &log
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // killed by the end of the test's context
		if t.Failed() {
			t.Log(&log)
		}
	})
	var address []string
	in.Await("Prometheus become ready", func() bool {
		address = regexp.MustCompile(`"Listening on".* address=(127\.0\.0\.1:\d+)`).FindStringSubmatch(log.String())
		return address != nil && strings.Contains(log.String(), "Server is ready")
	})
	return prometheusServer{in, "http://" + address[1]}
}

// await returns the value of a query, once it has one.
func (p prometheusServer) await(query string) (value float64) {
	t := p.target.t
	t.Helper()
	p.target.Await("an answer to "+query, func() bool {
		var answer struct {
			Data struct {
				Result []struct{ Value [2]json.Number } // a time and a value
			}
		}
		must(t, json.Unmarshal([]byte(scrape(t, fmt.Sprint(p.url, "/api/v1/query?query=", url.QueryEscape(query)))), &answer))
		if len(answer.Data.Result) != 1 {
			return false
		}
		var err error
		value, err = answer.Data.Result[0].Value[1].Float64()
		must(t, err)
		return true
	})
	return value
}
