//go:build linux

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/wakeup/wakeup/examples/internal/programtest"
	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/pipeline"
)

func TestMain(m *testing.M) { programtest.Main(m, main) }

func TestNoTicketIsSkippedOrRepeatedThroughKillsHandOversAndARestart(t *testing.T) {
	dir := t.TempDir()
	segment, book := filepath.Join(dir, "live"), filepath.Join(dir, "book")
	var printed []string
	for range 2 {
		p, err := pipeline.OpenFile(segment, pipeline.Config{})
		programtest.Must(t, err)
		figures := func() *observe.Pipeline { return observe.Read(p).Pipeline }
		leader := programtest.Start(t, "serve", segment, book)
		leader.Await("the lead", func() bool { return figures().HasLeader })
		takers := []*programtest.Program{programtest.Start(t, "take", segment).Flood("a"), programtest.Start(t, "take", segment).Flood("b")}
		for round := 0; round < 9 || figures().Retries == 0; round++ {
			standby := programtest.Start(t, "serve", segment, book)
			standby.Await("its turn", func() bool { return figures().Standbys == 1 })
			takers[round%2].AwaitLines(len(takers[round%2].Stdout.Lines()) + 200)
			if round%3 == 0 {
				programtest.Must(t, leader.Signal(syscall.SIGTERM))
				leader.Wait()
			} else {
				leader.Kill()
			}
			leader = standby
			leader.Await("the lead", func() bool { return figures().Standbys == 0 })
		}
		programtest.Start(t, "drain", segment).Wait()
		for _, taker := range takers {
			taker.Exits(1).Said("draining")
			printed = append(printed, taker.Stdout.Lines()...)
		}
		leader.Kill()
		programtest.Must(t, p.Close())
	}
	var tickets []int
	for _, line := range printed {
		ticket, err := strconv.Atoi(strings.Fields(line)[0])
		programtest.Must(t, err)
		tickets = append(tickets, ticket)
	}
	slices.Sort(tickets)
	for i, ticket := range tickets {
		if ticket != i+1 {
			t.Fatalf("of %d tickets, %d follows %d", len(tickets), ticket, i)
		}
	}
}

func TestAnotherFileIsNotTakenForABook(t *testing.T) {
	book := filepath.Join(t.TempDir(), "notes")
	programtest.Must(t, os.WriteFile(book, []byte("notes"), 0o600))
	programtest.Start(t, "serve", book+".live", book).Exits(1).Said("not a book")
}

// The docs state this.
func TestServiceTakesAtMostFiftyLines(t *testing.T) {
	source, err := os.ReadFile("service.go")
	programtest.Must(t, err)
	if n := len(regexp.MustCompile(`(?m)^\t*[^/\s]`).FindAll(source, -1)); n > 50 {
		t.Error("it has", n, "lines of code")
	}
}
