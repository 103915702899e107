//go:build !pausepoints

package hostile

import (
	"fmt"
	"os"
	"testing"
)

// TestMain says what a run without the tag leaves out. The go command hides what a
// passing package prints, so this writes to the terminal too. It does not call m.Run,
// since a result that go test had cached would say nothing.
func TestMain(*testing.M) {
	leftOut := "the interleaving explorer, the kills at each pause point and the other tests that pause"
	if os.Getenv("WAKEUP_TEST_SLOW") == "" {
		leftOut = "the slowest tests, " + leftOut
	}
	notice := "Left out: " + leftOut + ".\nTo run them: go test -tags pausepoints ./...\n"
	fmt.Print(notice)
	if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		fmt.Fprint(terminal, notice)
		terminal.Close()
	}
	fmt.Println("testing: warning: no tests to run") // as m.Run would; go test then marks this package's line
}
