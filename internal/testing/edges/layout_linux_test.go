package edges

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/sema"
)

var record = flag.Bool("record-layout", false, "write the file of a layout version that has none")

// Two builds that agree on the version share a segment, so they must agree on
// every offset in it. The parts are found by following the handles' pointers
// into the mapping, so none can be left out.
func TestSharedLayoutMatchesItsVersion(t *testing.T) {
	const slots = 5000 // enough for each level of a bitmap to have several words
	var s survey
	var version uint64
	for _, name := range slices.Sorted(maps.Keys(subjects)) {
		seg := peertest.Segment(t, 8<<20)
		set := must(sema.OpenSet(seg, "set", sema.SetConfig{Slots: slots}))
		fields := reflect.ValueOf(seg).Elem()
		s.mapping, s.seen = fields.FieldByName("mem"), map[part]bool{}
		version = fields.FieldByName("head").Elem().FieldByName("Version").Uint()
		tokens := must(sema.OpenSemaphore(seg, "semaphore"))
		common := s.describe("segment", seg) + s.describe("set", set) + s.describe("semaphore", tokens)
		if s.text.Len() == 0 {
			s.text.WriteString(common)
		}
		s.text.WriteString(s.describe(name, observe.Core(subjects[name](set).source)))
	}
	for _, name := range slices.Sorted(maps.Keys(s.structs)) {
		s.text.WriteString(s.structs[name])
	}

	path := fmt.Sprintf("testdata/layout-%d.txt", version)
	want, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) && *record {
		want, err = []byte(s.text.String()), os.WriteFile(path, []byte(s.text.String()), 0o644)
	}
	if err != nil {
		t.Fatalf("%v; for a new version, run this test with -record-layout", err)
	}
	// Only the last line of either lacks a newline, so a longer text differs before it ends.
	got := strings.SplitAfter(s.text.String(), "\n")
	for i, line := range strings.SplitAfter(string(want), "\n") {
		if got[i] != line {
			t.Fatalf("%s:%d has %q, and this build %q. If more than a name has changed, raise layoutVersion in package shm.",
				path, i+1, line, got[i])
		}
	}
}

// A survey describes what handles point to in a mapping.
type survey struct {
	mapping reflect.Value
	seen    map[part]bool
	parts   []namedPart
	structs map[string]string
	text    strings.Builder
}

type part struct {
	address uintptr
	of      reflect.Type
}

type namedPart struct {
	offset      uintptr
	description string
}

// describe lists the parts that root reaches and that no earlier root did.
func (s *survey) describe(title string, root any) string {
	s.parts = nil
	s.walk(reflect.ValueOf(root), nil)
	slices.SortStableFunc(s.parts, func(a, b namedPart) int { return cmp.Compare(a.offset, b.offset) })
	text := title + "\n"
	for _, p := range s.parts {
		text += fmt.Sprintf("\t%8d %s\n", p.offset, p.description)
	}
	return text + "\n"
}

// walk takes the names of the fields since the last pointer.
func (s *survey) walk(v reflect.Value, path []string) {
	switch v.Kind() {
	case reflect.Interface:
		s.walk(v.Elem(), path)
	case reflect.Struct:
		for field, value := range v.Fields() {
			s.walk(value, append(slices.Clip(path), field.Name))
		}
	case reflect.Pointer, reflect.Slice:
		at := part{v.Pointer(), v.Type()}
		if v.IsNil() || s.seen[at] || at == (part{s.mapping.Pointer(), s.mapping.Type()}) {
			return
		}
		s.seen[at] = true
		count := 1
		if v.Kind() == reflect.Slice {
			count = v.Len()
		}
		if offset := at.address - s.mapping.Pointer(); offset < uintptr(s.mapping.Len()) {
			s.parts = append(s.parts, namedPart{offset, fmt.Sprintf("%s: %d x %s", strings.Join(path, "."), count, s.name(at.of.Elem()))})
		} else if v.Kind() == reflect.Pointer {
			s.walk(v.Elem(), nil)
		} else {
			for i := range count {
				s.walk(v.Index(i), append(slices.Clip(path), fmt.Sprint(i)))
			}
		}
	}
}

// name returns a type's name and size, and notes the fields of the structs in it.
func (s *survey) name(t reflect.Type) string {
	switch {
	case t.Kind() == reflect.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), s.name(t.Elem()))
	case t.Kind() == reflect.Struct && t.PkgPath() != "sync/atomic":
		text := t.String() + "\n"
		for field := range t.Fields() {
			text += fmt.Sprintf("\t%8d %s: %s\n", field.Offset, field.Name, s.name(field.Type))
		}
		if s.structs == nil {
			s.structs = map[string]string{}
		}
		s.structs[t.String()] = text + "\n"
	}
	return fmt.Sprintf("%s (%d)", t, t.Size())
}
