package main

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/wakeup/wakeup/cmd/internal/wakestat"
	"github.com/wakeup/wakeup/internal/testing/child"
	"github.com/wakeup/wakeup/shm"
)

// hoarder has a segment of each kind, one of them twice, and other files that are locked or deleted.
var hoarder = child.Register("hoarder", func() {
	named, deleted, other := os.Args[1], os.Args[2], os.Args[3]
	defer must(shm.Create(named, config)).Close()
	defer must(shm.Open(named)).Close()
	defer must(shm.Create(deleted, config)).Close()
	defer must(shm.CreateAnonymous(1 << 20)).Close()
	defer must(os.Create(other)).Close()
	check(os.Remove(deleted))
	check(os.Remove(other))
	fmt.Println("ready")
	select {}
})

func TestSegmentsAreFoundWithOrWithoutAName(t *testing.T) {
	named, deleted := segmentPath(t), segmentPath(t)
	owner := child.Start(t, hoarder, child.Options{Args: []string{named, deleted, segmentPath(t)}})
	owner.Expect("ready")
	pid := fmt.Sprint(owner.PID())
	rows := []string{
		`^` + named + ` +3\.\d MiB +2 +live$`,
		`^/proc/` + pid + `/fd/\d+ +3\.\d MiB +1 +live; deleted from ` + deleted + `$`,
		`^/proc/` + pid + `/fd/\d+ +1\.\d MiB +1 +live; anonymous$`,
	}
	matches(t, output(t), rows...)
	matches(t, output(t, "--pid", pid), append(rows, `^The segment has lost its name`, `^`+named+`: live`)...)

	var listing wakestat.Listing
	check(json.Unmarshal([]byte(output(t, "--pid", pid, "--format", "json")), &listing))
	if len(listing.Segments) != 3 {
		t.Errorf("the listing is %+v", listing)
	}
	for _, e := range listing.Segments {
		if matches(t, output(t, e.Name), `^`+pid+` +wakestat\.test +alive`); e.Report.NameLost != e.Deleted {
			t.Errorf("%s: %+v", e.Name, e.Report)
		}
	}

	reader := start(t, "--metrics-addr", "127.0.0.1:0", named)
	reader.Said("serving")
	matches(t, output(t, "--pid", fmt.Sprint(reader.PID())), `has no segment attached`)
	owner.Kill()
	start(t, "--pid", pid).Exits(1).Said("there is no process " + pid)
}
