package command

import (
	"errors"
	"regexp"
	"strings"
	"time"
)

// A Duration is a flag for which a bare number means seconds.
type Duration time.Duration

// Seconds returns the flag that sets d, and gives d its default.
func Seconds(d *time.Duration, initial time.Duration) *Duration {
	*d = initial
	return (*Duration)(d)
}

// Type names the value in help.
func (v *Duration) Type() string { return "duration" }

func (v *Duration) String() string {
	if *v == 0 {
		return "0" // which help does not show as a default
	}
	return strings.Replace(time.Duration(*v).String(), "µ", "u", 1)
}

// beforeUnit matches the space in "110 us".
var beforeUnit = regexp.MustCompile(`\s+(\pL)`)

// Set parses a flag's text.
func (v *Duration) Set(text string) error {
	if text = beforeUnit.ReplaceAllString(strings.TrimSpace(text), "$1"); strings.Trim(text, "+-.0123456789") == "" {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		return errors.New("use a number of seconds, or a length with a unit such as 110us, 500ms or 2m")
	}
	*v = Duration(d)
	return nil
}
