package examples

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/testenv"
)

func TestReadmeProgramGivesEachCallerItsOwnReply(t *testing.T) {
	testenv.Slow(t)
	goTool := testenv.Program(t, "go")
	readme, err := os.ReadFile("../README.md")
	if err != nil {
		t.Fatal(err)
	}
	block := regexp.MustCompile("(?ms)^```go\r?\n(.*?)^```").FindSubmatch(readme)
	if block == nil {
		t.Fatal("README.md has no Go block")
	}
	// Outside the module's tree, the program cannot import internal packages.
	program := filepath.Join(t.TempDir(), "main.go")
	if err := os.WriteFile(program, block[1], 0o600); err != nil {
		t.Fatal(err)
	}
	out, err := exec.CommandContext(t.Context(), goTool, "run", program).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	for id := range 100 {
		if own := regexp.MustCompile(fmt.Sprintf(`(?m)^%d commit %[1]d, in a batch of \d+ <nil>$`, id)); len(own.FindAll(out, -1)) != 1 {
			t.Fatalf("caller %d does not have its reply, once:\n%s", id, out)
		}
	}
}
