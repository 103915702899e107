package syncrep

import (
	"reflect"
	"strings"
	"testing"
)

func TestConfigPriority(t *testing.T) {
	config := Config{Any, 1, []string{"a", "Node", "a", "é", "k"}}
	for name, want := range map[string]int{
		"a": 1, "nODE": 2, "é": 4, "nodes": 0, "": 0, "*": 0,
		"É": 0, "\u212a": 0, // only ASCII folds, so the Kelvin sign is no k
	} {
		if got := config.priority(name); got != want {
			t.Errorf("priority(%q) = %d, want %d", name, got, want)
		}
	}
	if got := (Config{First, 1, []string{"a", "*", "b"}}).priority("b"); got != 2 {
		t.Errorf("priority after a wildcard = %d, want the wildcard's 2", got)
	}
}

func TestConfigValidate(t *testing.T) {
	for _, c := range []struct {
		config Config
		cause  string
	}{
		{Config{2, 1, []string{"a"}}, "unknown method 2"},
		{Config{First, 0, []string{"a"}}, "count 0"},
		{Config{Any, -1, []string{"a"}}, "count -1"},
		{Config{Any, 1 << 31, []string{"a"}}, "count 2147483648"},
		{Config{Count: 1}, "without standby names"},
		{Config{Method: Any}, "without standby names"},
		{Config{First, 1, []string{"a", "b\x00"}}, "Names[1]"},
	} {
		if err := c.config.validate(); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%#v: %v; want %q", c.config, err, c.cause)
		}
	}
}

func TestConfigStringQuotesOnlyWhereNeeded(t *testing.T) {
	config := Config{Any, 2, []string{"s1", "42", "*", "Any", "node-a", `a"b`, "", "1a"}}
	const want = `ANY 2 (s1, 42, *, "Any", "node-a", "a""b", "", "1a")`
	if got := config.String(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzConfigString(f *testing.F) {
	f.Add(uint8(Any), 2, "first", `" a`)
	f.Fuzz(func(t *testing.T, method uint8, count int, a, b string) {
		if config := (Config{Method(method), count, []string{a, b}}); config.validate() == nil {
			checkConfigRoundTrip(t, config)
		}
	})
}

func checkConfigRoundTrip(t *testing.T, config Config) {
	t.Helper()
	if err := config.validate(); err != nil {
		t.Fatalf("%#v: %v", config, err)
	}
	if got, err := ParseStandbyNames(config.String()); err != nil || !reflect.DeepEqual(got, config) {
		t.Fatalf("%#v came back from %q as %#v, %v", config, config, got, err)
	}
}
