package syncrep

import (
	"fmt"
	"strconv"
	"strings"
)

// SyntaxError reports a setting that [ParseStandbyNames] rejects.
type SyntaxError struct {
	// Offset is the place of the fault, in bytes from the start of the setting.
	Offset int
	// Near is the token at Offset. It is empty at the end of the setting.
	Near string
	// Reason says what is wrong there.
	Reason string
}

// Error gives the place and the cause.
func (e *SyntaxError) Error() string {
	if e.Near == "" {
		return fmt.Sprintf("syncrep: standby names: at offset %d (the end): %s", e.Offset, e.Reason)
	}
	return fmt.Sprintf("syncrep: standby names: at offset %d, near %.40q: %s", e.Offset, e.Near, e.Reason)
}

// ParseStandbyNames parses a value of PostgreSQL's synchronous_standby_names:
//
//	name [, ...]                  the same as FIRST 1 (name [, ...])
//	[FIRST] count (name [, ...])
//	ANY count (name [, ...])
//
// A name is an identifier, a run of digits, *, or any text in double quotes,
// where "" stands for one quote. FIRST and ANY may be in either case, and must
// be quoted to serve as names. Newlines count as space.
//
// The empty string gives the zero Config; as in PostgreSQL, a setting of
// nothing but space is an error. So is a count above 2147483647, which
// PostgreSQL lets overflow. Every error is a [*SyntaxError].
func ParseStandbyNames(setting string) (Config, error) {
	if setting == "" {
		return Config{}, nil
	}
	p := namesParser{setting: setting}
	p.advance()
	config, err := p.config()
	if err != nil {
		return Config{}, err
	}
	return config, nil
}

// namesParser reads a setting from left to right, one token at a time.
type namesParser struct {
	setting string
	token   namesToken
}

func (p *namesParser) advance() { p.token = p.peek() }

func (p *namesParser) peek() namesToken {
	return scanNamesToken(p.setting, p.token.offset+len(p.token.text))
}

func (p *namesParser) config() (c Config, err error) {
	switch {
	case p.token.kind == tokenAny:
		c.Method = Any
		p.advance()
	case p.token.kind == tokenFirst:
		p.advance()
	case p.token.kind == tokenDigits && p.peek().kind == tokenOpen:
		// Digits are a count before a parenthesis, and otherwise a name.
	default:
		c.Count = 1
		c.Names, err = p.list(tokenEnd, "expected a comma or the end")
		return c, err
	}
	if c.Count, err = p.count(); err != nil {
		return c, err
	}
	if err = p.expect(tokenOpen, "expected an opening parenthesis"); err != nil {
		return c, err
	}
	if c.Names, err = p.list(tokenClose, "expected a comma or a closing parenthesis"); err != nil {
		return c, err
	}
	return c, p.expect(tokenEnd, "expected nothing after the closing parenthesis")
}

func (p *namesParser) count() (int, error) {
	if p.token.kind != tokenDigits {
		return 0, p.fail("expected the number of synchronous standbys")
	}
	n, err := strconv.Atoi(p.token.text)
	if err != nil || n < 1 || n > maxSyncCount {
		return 0, p.fail(fmt.Sprintf("the number of synchronous standbys must be between 1 and %d", maxSyncCount))
	}
	p.advance()
	return n, nil
}

// list reads one or more names and the token that ends them.
func (p *namesParser) list(last namesTokenKind, otherwise string) ([]string, error) {
	var names []string
	for {
		switch text := p.token.text; p.token.kind {
		case tokenName, tokenDigits:
			names = append(names, text)
		case tokenQuoted:
			if strings.Contains(text, "\x00") {
				return nil, p.fail("a standby name cannot contain a NUL byte")
			}
			names = append(names, strings.ReplaceAll(text[1:len(text)-1], `""`, `"`))
		case tokenAny, tokenFirst:
			return nil, p.fail("a keyword needs double quotes to be a standby name")
		default:
			return nil, p.fail("expected a standby name")
		}
		p.advance()
		if p.token.kind != tokenComma {
			return names, p.expect(last, otherwise)
		}
		p.advance()
	}
}

func (p *namesParser) expect(kind namesTokenKind, otherwise string) error {
	if p.token.kind != kind {
		return p.fail(otherwise)
	}
	p.advance()
	return nil
}

// fail blames the current token.
func (p *namesParser) fail(cause string) error {
	switch p.token.kind {
	case tokenUnclosedQuote:
		cause = "the double quote is never closed"
	case tokenJunk:
		cause += "; this character is allowed only in a double-quoted name"
	}
	return &SyntaxError{Offset: p.token.offset, Near: p.token.text, Reason: cause}
}

type namesTokenKind uint8

const (
	tokenEnd namesTokenKind = iota
	tokenName
	tokenQuoted
	tokenDigits
	tokenFirst
	tokenAny
	tokenComma
	tokenOpen
	tokenClose
	tokenUnclosedQuote
	tokenJunk
)

type namesToken struct {
	kind   namesTokenKind
	offset int
	text   string // as written, quotes included
}

// scanNamesToken returns the first token at or after offset.
func scanNamesToken(setting string, offset int) namesToken {
	rest := strings.TrimLeft(setting[offset:], " \t\n\r\f\v")
	kind, length := classifyToken(rest)
	return namesToken{kind: kind, offset: len(setting) - len(rest), text: rest[:length]}
}

// classifyToken returns the kind and length of the longest token that starts s.
func classifyToken(s string) (namesTokenKind, int) {
	if s == "" {
		return tokenEnd, 0
	}
	switch c := s[0]; {
	case c == ',':
		return tokenComma, 1
	case c == '(':
		return tokenOpen, 1
	case c == ')':
		return tokenClose, 1
	case c == '*':
		return tokenName, 1
	case c == '"':
		return classifyQuoted(s)
	case isDigit(c):
		return tokenDigits, prefixLen(s, isDigit)
	case startsIdentifier(c):
		n := prefixLen(s, continuesIdentifier)
		switch {
		case equalFoldASCII(s[:n], "first"):
			return tokenFirst, n
		case equalFoldASCII(s[:n], "any"):
			return tokenAny, n
		}
		return tokenName, n
	}
	return tokenJunk, 1
}

func classifyQuoted(s string) (namesTokenKind, int) {
	for i := 1; i < len(s); i++ {
		switch {
		case strings.HasPrefix(s[i:], `""`):
			i++
		case s[i] == '"':
			return tokenQuoted, i + 1
		}
	}
	return tokenUnclosedQuote, len(s)
}

// quoteStandbyName adds quotes unless name already scans as itself.
func quoteStandbyName(name string) string {
	if kind, n := classifyToken(name); n == len(name) && (kind == tokenName || kind == tokenDigits) {
		return name
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

func prefixLen(s string, in func(byte) bool) int {
	n := 0
	for n < len(s) && in(s[n]) {
		n++
	}
	return n
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// startsIdentifier counts every byte outside ASCII as a letter, as PostgreSQL does.
func startsIdentifier(c byte) bool {
	c = lowerASCII(c)
	return 'a' <= c && c <= 'z' || c == '_' || c >= 0x80
}

func continuesIdentifier(c byte) bool { return startsIdentifier(c) || isDigit(c) || c == '$' }
