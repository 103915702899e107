//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wakeup/wakeup/examples/internal/programtest"
	"github.com/wakeup/wakeup/internal/testing/testenv"
)

func TestMain(m *testing.M) { programtest.Main(m, main) }

func TestKillLosesNoAcknowledgedRecord(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	random := rand.New(rand.NewPCG(1, 0))
	var acknowledged []string
	for life := range 12 {
		p := programtest.Start(t, path).Flood(fmt.Sprint(life))
		if life%4 != 3 { // the rest die while starting or recovering
			p.AwaitLines(1)
		}
		time.Sleep(time.Duration(random.Int64N(int64(10 * time.Millisecond))))
		p.Kill()
		acknowledged = append(acknowledged, p.Stdout.Lines()...)
		programtest.CheckLog(t, path, acknowledged)
		if life%2 == 0 {
			programtest.Tear(t, path) // a kill alone seldom splits a write
		}
	}
}

// A kill leaves the page cache whole, so it cannot show a missing sync.
func TestAcknowledgementFollowsFdatasync(t *testing.T) {
	dir := t.TempDir()
	trace := filepath.Join(dir, "trace")
	strace := []string{testenv.Program(t, "strace"), "-f", "-o", trace, "-e", "trace=write,fdatasync"}
	programtest.StartUnder(t, strace, filepath.Join(dir, "log")).Send("payload").Exits(0)
	calls, err := os.ReadFile(trace)
	programtest.Must(t, err)
	if !regexp.MustCompile(`(?s)payload", 12.*fdatasync\(.*write\(1, "payload`).Match(calls) {
		t.Errorf("want the record's write, then fdatasync, then the acknowledgement:\n%s", calls)
	}
}

func TestReadPrintsWhatWasWritten(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	want := []string{"", "one", strings.Repeat("x", 255), "żółw"}
	programtest.Start(t, path).Send(want...).Exits(0)
	got := programtest.Start(t, "-read", path).Exits(0).Stdout.Lines()
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("read %q, want %q", got, want)
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	programtest.Start(t).Exits(1).Said("usage")
	programtest.Start(t, "-read", path).Exits(1).Said("no such file")
	programtest.Start(t, path).Send(strings.Repeat("x", 256)).Exits(1).Said("256 bytes is over the limit of 255")
}
