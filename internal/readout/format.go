package readout

// This file formats figures, and a segment's own text, for people to read.

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Escape writes each character that does not print as an escape, so that none can act on a
// terminal or begin a line.
func Escape(s string) string {
	var text strings.Builder
	for _, r := range s {
		if strconv.IsPrint(r) {
			text.WriteRune(r)
		} else {
			quoted := strconv.QuoteRune(r)
			text.WriteString(quoted[1 : len(quoted)-1])
		}
	}
	return text.String()
}

// Count returns "1 waiter" or "15 waiters".
func Count[N int | uint64](n N, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "s"):
		noun += "es"
	default:
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Age rounds down, since an age is a lower bound.
func Age(d time.Duration) string {
	switch {
	case d < time.Second:
		return "under 1 s"
	case d < 2*time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	}
	return fmt.Sprintf("%d h", d/time.Hour)
}

// PID names a process. A foreign one's number must not be taken for one of this namespace.
func PID(pid int, foreign bool) string {
	switch {
	case pid == 0:
		return "a process that has gone"
	case foreign:
		return fmt.Sprintf("PID %d of another namespace", pid)
	}
	return fmt.Sprint("PID ", pid)
}
