package project

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const module = "github.com/wakeup/wakeup"

// root is the module's directory, from this package's.
var root = filepath.Join("..", "..", "..")

func skipUnlessAsked(t *testing.T) {
	t.Helper()
	if testing.Short() || os.Getenv("WAKEUP_TEST_INSTALL") == "" {
		t.Skip("slow: set WAKEUP_TEST_INSTALL=1, without -short")
	}
}

// command returns a command that runs in dir with env added to ours.
func command(t *testing.T, dir string, env []string, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	return cmd
}

// output runs cmd, which must succeed, and returns its standard output.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
