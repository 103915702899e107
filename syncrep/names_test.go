package syncrep

import (
	"errors"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

func TestParseAgreesWithPostgres(t *testing.T) {
	for _, c := range postgresCases {
		config, err := ParseStandbyNames(c.setting)
		if (err == nil) != c.valid {
			t.Errorf("%q: error %v, but valid in PostgreSQL: %v", c.setting, err, c.valid)
		}
		if !c.valid {
			continue
		}
		for i, state := range c.states {
			name := postgresStandbys[i]
			priority := config.priority(name)
			if (priority == 0) != (state == "async") || priority > 0 && (config.Method == Any) != (state == "quorum") {
				t.Errorf("%q: %s has priority %d under %v, but is %s in PostgreSQL", c.setting, name, priority, config.Method, state)
			}
		}
	}
}

func TestParseGrammar(t *testing.T) {
	for setting, want := range map[string]Config{
		"":                       {},
		"ANY\n2\r\n(a,\f\vB)\n":  {Any, 2, []string{"a", "B"}},
		"fIrSt 007(1,02)":        {First, 7, []string{"1", "02"}},
		"2147483647(*)":          {First, 2147483647, []string{"*"}},
		"0":                      {First, 1, []string{"0"}},
		"99999999999999999999":   {First, 1, []string{"99999999999999999999"}},
		"any1, firstly, _a$1, é": {First, 1, []string{"any1", "firstly", "_a$1", "é"}},
		`"", """", "a,(b)", "*"`: {First, 1, []string{"", `"`, "a,(b)", "*"}},
	} {
		if got, err := ParseStandbyNames(setting); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q = %#v, %v; want %#v", setting, got, err, want)
		}
	}
}

func TestSyntaxErrorGivesPlaceAndCause(t *testing.T) {
	for setting, want := range map[string]SyntaxError{
		" \n":            {2, "", "expected a standby name"},
		"node-a":         {4, "-", "double-quoted"},
		"$a":             {0, "$", "double-quoted"},
		"1a":             {1, "a", "comma or the end"},
		"s*":             {1, "*", "comma or the end"},
		"ANY2 (a)":       {5, "(", "comma or the end"},
		"a, First":       {3, "First", "keyword"},
		"ANY (a)":        {4, "(", "expected the number"},
		`ANY "2" (a)`:    {4, `"2"`, "expected the number"},
		"ANY 00 (a)":     {4, "00", "between 1 and"},
		"2147483648 (a)": {0, "2147483648", "between 1 and"},
		"ANY 2 a":        {6, "a", "opening parenthesis"},
		"ANY 2 (a":       {8, "", "closing parenthesis"},
		"1 (a), b":       {5, ",", "nothing after"},
		`a, "b""`:        {3, `"b""`, "never closed"},
		"\"a\x00\"":      {0, "\"a\x00\"", "NUL"},
	} {
		_, err := ParseStandbyNames(setting)
		var got *SyntaxError
		if !errors.As(err, &got) || got.Offset != want.Offset || got.Near != want.Near || !strings.Contains(got.Error(), want.Reason) {
			t.Errorf("%q: %v; want %+v", setting, err, want)
		}
	}
}

// namesGrammar states the grammar a second way, for the fuzzer to hold the
// parser to. It leaves out keywords as names and the range of the count.
var namesGrammar = func() *regexp.Regexp {
	const (
		space = `[ \t\n\r\f\v]`
		name  = space + `*(?:[A-Za-z_[:^ascii:]][\w$[:^ascii:]]*|\d+|\*|"(?:[^"\x00]|"")*")` + space + `*`
		list  = name + `(?:,` + name + `)*`
		count = space + `*(?:(?:[Aa][Nn][Yy]|[Ff][Ii][Rr][Ss][Tt])` + space + `+)?\d+` + space + `*`
	)
	return regexp.MustCompile(`^(?:|` + list + `|` + count + `\(` + list + `\)` + space + `*)$`)
}()

func FuzzParseStandbyNames(f *testing.F) {
	for _, c := range postgresCases {
		f.Add(c.setting)
	}
	f.Fuzz(func(t *testing.T, setting string) {
		config, err := ParseStandbyNames(setting)
		grammatical := namesGrammar.MatchString(setting)
		if err == nil {
			if !grammatical {
				t.Fatalf("accepted %q", setting)
			}
			checkConfigRoundTrip(t, config)
			return
		}
		var syntax *SyntaxError
		if !errors.As(err, &syntax) || !strings.HasPrefix(setting[syntax.Offset:], syntax.Near) {
			t.Fatalf("%q: %v does not point into the setting", setting, err)
		}
		keyword := strings.EqualFold(syntax.Near, "any") || strings.EqualFold(syntax.Near, "first")
		leading := strings.Fields(strings.ToLower(strings.ReplaceAll(setting, ",", " ")))
		keyword = keyword || len(leading) > 0 && (leading[0] == "any" || leading[0] == "first") && !strings.Contains(setting[:syntax.Offset], "(")
		if grammatical && !keyword && !strings.Contains(syntax.Reason, "between 1 and") {
			t.Fatalf("rejected %q: %v", setting, err)
		}
	})
}
