package segment

import (
	"fmt"
	"os"
)

// readNumber returns the number that a file of /proc or /sys starts with.
func readNumber(path string) (n int64, known bool) {
	text, err := os.ReadFile(path)
	if err == nil {
		_, err = fmt.Sscan(string(text), &n)
	}
	return n, err == nil
}
