//go:build linux

package examples

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/wakeup/wakeup/internal/testing/testenv"
)

func TestReadmeProgramsGiveEachCallerItsOwnReply(t *testing.T) {
	testenv.Slow(t)
	goTool := testenv.Program(t, "go")
	readme, err := os.ReadFile("../README.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := regexp.MustCompile("(?ms)^```go\r?\n(.*?)^```").FindAllSubmatch(readme, -1)
	if len(blocks) != 2 {
		t.Fatalf("README.md has %d Go blocks, want a leader and a client", len(blocks))
	}
	// Outside the module's tree, the programs cannot import internal packages.
	dir := t.TempDir()
	segment := strconv.Quote(filepath.Join(dir, "commits"))
	var programs []string
	for i, block := range blocks {
		program := filepath.Join(dir, fmt.Sprint("program", i))
		if err := os.WriteFile(program+".go", bytes.ReplaceAll(block[1], []byte(`"commits"`), []byte(segment)), 0o600); err != nil {
			t.Fatal(err)
		}
		if out, err := exec.CommandContext(t.Context(), goTool, "build", "-o", program, program+".go").CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		programs = append(programs, program)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	leader := exec.CommandContext(ctx, programs[0])
	if err := leader.Start(); err != nil {
		t.Fatal(err)
	}
	defer leader.Wait() //nolint:errcheck // it is killed
	defer cancel()
	out, err := exec.CommandContext(ctx, programs[1]).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	for id := range 100 {
		if own := regexp.MustCompile(fmt.Sprintf(`(?m)^%d commit %[1]d, in a batch of \d+ <nil>$`, id)); len(own.FindAll(out, -1)) != 1 {
			t.Fatalf("caller %d does not have its reply, once:\n%s", id, out)
		}
	}
}
