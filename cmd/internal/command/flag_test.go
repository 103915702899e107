package command

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestNumbersAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string][]int{
		"1k": {1000}, "4, 8": {4, 8}, " 4Ki ": {4096}, "1.1k,2M": {1100, 2e6}, "1e6": {1e6},
		"1_000": {1000}, "010": {10}, "16.0": {16}, "-1": {-1}, "10,500": {10, 500},
	} {
		var got []int
		if err := Many(&got, []int{7}, ParseCount).Set(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]int{"4KiB": 4096, "4 kB": 4000, "1.5MiB": 3 << 19, "64b": 64} {
		if got, err := ParseSize(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	if got, err := ParseReal("2.5k"); err != nil || got != 2500 {
		t.Errorf("2.5k: got %v, %v", got, err)
	}
	var d time.Duration
	if err := Seconds(&d, 0).Set(" 110 us"); err != nil || d != 110*time.Microsecond {
		t.Errorf("110 us: got %v, %v", d, err)
	}
}

func TestDoubtfulNumberIsRefusedWithTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"4,096": "a comma separates", "1,000,000": "a comma separates", "4,": "a value is missing", "": "a value is missing",
		"1.5": "not a whole number", "4KiB": "not a whole number", "many": "not a whole number", "4 8": "not a whole number",
		"1e30": "too large",
	} {
		if err := Many(new([]int), nil, ParseCount).Set(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestRepeatedListAddsToItselfAndNotToItsDefault(t *testing.T) {
	initial, got := []string{"x", "y"}, []string(nil)
	list := Names(&got, initial[:1])
	for _, text := range []string{"a, b", "c"} {
		if err := list.Set(text); err != nil {
			t.Fatal(err)
		}
	}
	if list.String() != "a,b,c" || initial[1] != "y" {
		t.Errorf("got %q, and the default became %q", got, initial)
	}
}
