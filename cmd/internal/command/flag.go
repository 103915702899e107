package command

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// A Scalar is a flag with one value.
type Scalar[T int | uint64 | float64] struct {
	value *T
	parse func(string) (T, error)
}

// One returns the flag that sets value, and gives value its default.
func One[T int | uint64 | float64](value *T, initial T, parse func(string) (T, error)) *Scalar[T] {
	*value = initial
	return &Scalar[T]{value, parse}
}

// Type names the value in help.
func (s *Scalar[T]) Type() string { return "number" }

func (s *Scalar[T]) String() string { return fmt.Sprint(*s.value) }

// Set parses a flag's text.
func (s *Scalar[T]) Set(text string) (err error) {
	*s.value, err = s.parse(text)
	return err
}

// A List is a flag with values between commas. Its first use replaces the default,
// and later ones add to it.
type List[T int | string] struct {
	values *[]T
	parse  func(string) (T, error)
	given  bool
}

// Many returns the flag that sets values, and gives values its default.
func Many[T int | string](values *[]T, initial []T, parse func(string) (T, error)) *List[T] {
	*values = initial
	return &List[T]{values: values, parse: parse}
}

// Names is [Many] for words.
func Names(values *[]string, initial []string) *List[string] {
	return Many(values, initial, func(name string) (string, error) { return name, nil })
}

// Type names the value in help.
func (l *List[T]) Type() string { return "list" }

func (l *List[T]) String() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(*l.values), "[]"), " ", ",")
}

// thousands matches what can only be the end of a number such as 4,096.
var thousands = regexp.MustCompile(`\d,0\d\d\b`)

// Set parses a flag's text.
func (l *List[T]) Set(text string) error {
	if thousands.MatchString(text) {
		return errors.New("a comma separates the values of a list: write a number without one, as in 4096")
	}
	if !l.given {
		*l.values, l.given = nil, true
	}
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item == "" {
			return errors.New("a value is missing: write a list without spaces, or in quotes")
		}
		value, err := l.parse(item)
		if err != nil {
			return err
		}
		*l.values = append(*l.values, value)
	}
	return nil
}
