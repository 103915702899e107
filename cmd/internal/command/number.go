package command

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
)

// ParseCount reads a whole number as people write it: 4096, 4k, 4Ki or 1e6.
func ParseCount(text string) (int, error) {
	return parseWhole(text, false, "a whole number, such as 4096, 4k or 4Ki")
}

// ParseSize is [ParseCount] for bytes, so it also reads 4kB and 4KiB.
func ParseSize(text string) (int, error) {
	return parseWhole(text, true, "a whole number of bytes, such as 4096, 4kB or 4KiB")
}

// ParseTotal is [ParseCount] for a number that cannot be negative.
func ParseTotal(text string) (uint64, error) {
	n, err := ParseCount(text)
	if n < 0 {
		return 0, fmt.Errorf("%q is negative", text)
	}
	return uint64(n), err
}

// ParseReal is [ParseCount] for a number that may have a fraction.
func ParseReal(text string) (float64, error) {
	n := parse(text, false)
	if n == nil {
		return 0, fmt.Errorf("%q is not a number, such as 0.5, 2500 or 30k", text)
	}
	f, _ := n.Float64()
	return f, nil
}

func parseWhole(text string, bytes bool, want string) (int, error) {
	n := parse(text, bytes)
	if n == nil || !n.IsInt() {
		return 0, fmt.Errorf("%q is not %s", text, want)
	}
	if n.Num().BitLen() >= strconv.IntSize {
		return 0, fmt.Errorf("%q is too large", text)
	}
	return int(n.Num().Int64()), nil
}

// parse is exact, so that 1.1k is whole. It returns nil for what is not a number.
func parse(text string, bytes bool) *big.Rat {
	text = strings.TrimSpace(text)
	digits := strings.TrimRightFunc(text, unicode.IsLetter)
	unit := strings.ToLower(text[len(digits):])
	factor, err := humanize.ParseBytes("1" + unit)
	n, ok := new(big.Rat).SetString(strings.TrimSpace(digits))
	if err != nil || !ok || !bytes && strings.HasSuffix(unit, "b") {
		return nil
	}
	return n.Mul(n, new(big.Rat).SetUint64(factor))
}
