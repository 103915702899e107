package examples

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/testenv"
)

func TestReadmeProgramCommitsEachItemOnce(t *testing.T) {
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

	var got, want []string
	for _, batch := range regexp.MustCompile(`\[(.*)\]`).FindAllStringSubmatch(string(out), -1) {
		got = append(got, strings.Fields(batch[1])...)
	}
	for id := range 100 {
		want = append(want, strconv.Itoa(id))
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("the batches do not hold 0 to 99, once each:\n%s", out)
	}
}
