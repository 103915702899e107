package syncrep

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Method is the way a [Config] picks the standbys that a commit waits for.
type Method uint8

const (
	// First waits for the Count candidates that come earliest in Names.
	First Method = iota
	// Any waits for whichever Count candidates answer soonest.
	Any
)

// String returns the method's keyword, "FIRST" or "ANY".
func (m Method) String() string {
	switch m {
	case First:
		return "FIRST"
	case Any:
		return "ANY"
	}
	return "Method(" + strconv.Itoa(int(m)) + ")"
}

const (
	// maxSyncCount is the largest Count, as in PostgreSQL, where it is a C int.
	maxSyncCount = math.MaxInt32
	// wildcardName matches every standby.
	wildcardName = "*"
)

// Config says which standbys must confirm a commit. It is the parsed form of
// PostgreSQL's synchronous_standby_names. The zero value asks for none.
type Config struct {
	// Method is the way the standbys are picked.
	Method Method
	// Count is how many standbys must confirm: at least 1, or 0 when Names is
	// empty. It may exceed len(Names), since a name can match several standbys.
	Count int
	// Names lists the standbys that may confirm, best priority first. A name
	// matches without regard to ASCII case, and "*" matches every standby.
	Names []string
}

// String returns c as a synchronous_standby_names setting, from which
// [ParseStandbyNames] gives back any valid c.
func (c Config) String() string {
	if len(c.Names) == 0 {
		return ""
	}
	names := make([]string, len(c.Names))
	for i, name := range c.Names {
		names[i] = quoteStandbyName(name)
	}
	return fmt.Sprintf("%v %d (%s)", c.Method, c.Count, strings.Join(names, ", "))
}

// priority returns the 1-based place of the first entry that matches a
// standby, or 0 if it is not listed.
func (c Config) priority(standbyName string) int {
	for i, name := range c.Names {
		if name == wildcardName || equalFoldASCII(name, standbyName) {
			return i + 1
		}
	}
	return 0
}

// validate rejects the values that no setting parses to.
func (c Config) validate() error {
	switch {
	case c.Method != First && c.Method != Any:
		return fmt.Errorf("syncrep: invalid config: unknown method %d", c.Method)
	case len(c.Names) == 0 && (c.Count != 0 || c.Method != First):
		return errors.New("syncrep: invalid config: a method or count without standby names")
	case len(c.Names) > 0 && (c.Count < 1 || c.Count > maxSyncCount):
		return fmt.Errorf("syncrep: invalid config: count %d is not between 1 and %d", c.Count, maxSyncCount)
	}
	for i, name := range c.Names {
		if strings.Contains(name, "\x00") {
			return fmt.Errorf("syncrep: invalid config: Names[%d] contains a NUL byte", i)
		}
	}
	return nil
}

// equalFoldASCII compares as PostgreSQL does in a UTF-8 locale. strings.EqualFold
// would also fold other scripts, and so accept a standby that PostgreSQL doesn't.
func equalFoldASCII(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range len(a) {
		if lowerASCII(a[i]) != lowerASCII(b[i]) {
			return false
		}
	}
	return true
}

func lowerASCII(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}
