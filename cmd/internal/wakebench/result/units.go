package result

import (
	"math"
	"strconv"
	"strings"
	"unicode"
)

// FormatNumber gives v three significant digits and an SI prefix: 81.2k, 0.0021.
func FormatNumber(v float64) string { return scaled(v, 1000, "", "k", "M", "G", "T") }

// FormatMicros gives a time in microseconds three significant digits and the
// unit that suits it: 47ns, 1.25ms.
func FormatMicros(us float64) string { return scaled(us*1000, 1000, "ns", "us", "ms", "s") }

// FormatPercent writes a fraction of 1 as a percentage.
func FormatPercent(fraction float64) string {
	if fraction > 0 && fraction < 1e-4 {
		return "<0.01%"
	}
	return scaled(math.Round(fraction*1e4)/100, 1000, "") + "%"
}

// FormatCount writes n in full, with its thousands separated.
func FormatCount(n int) string {
	s := strconv.Itoa(n)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

func formatBytes(n float64) string { return scaled(n, 1024, "B", "KiB", "MiB", "GiB") }

func formatFactor(x float64) string {
	switch {
	case x >= 99.95:
		return strconv.FormatFloat(x, 'f', 0, 64)
	case x >= 9.995:
		return strconv.FormatFloat(x, 'f', 1, 64)
	case x < 0.0995:
		return strconv.FormatFloat(x, 'g', 2, 64)
	}
	return strconv.FormatFloat(x, 'f', 2, 64)
}

// scaled divides v by step until it is below 1000 or the units run out.
func scaled(v, step float64, units ...string) string {
	for v >= 999.5 && len(units) > 1 {
		v, units = v/step, units[1:]
	}
	return strconv.FormatFloat(v, 'g', 3, 64) + units[0]
}

// Printable replaces the characters of s that would act on a terminal or be
// illegal in XML.
func Printable(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

// Plural writes a count of things: "1 run", "4,096 clients".
func Plural(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return FormatCount(n) + " " + many
}
