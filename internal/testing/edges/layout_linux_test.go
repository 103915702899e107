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
	"github.com/wakeup/wakeup/shm"
)

var record = flag.Bool("record-layout", false, "write the file of each version that has none")

// Two builds that agree on a version share what it describes, so they must agree on
// every offset in that. The parts are found by following the handles' pointers
// into the mapping, so none can be left out.
func TestSharedLayoutMatchesItsVersion(t *testing.T) {
	const slots = 5000 // enough for each level of a bitmap to have several words
	attach := func(t *testing.T) (*shm.Segment, *survey) {
		seg := peertest.Segment(t, 8<<20)
		return seg, &survey{mapping: reflect.ValueOf(seg).Elem().FieldByName("mem"), seen: map[part]bool{}}
	}
	nameOf := func(source observe.Source) string {
		family := observe.Read(source).Kind.Family
		return fmt.Sprint(family, "-", family.Version())
	}
	seg, s := attach(t)
	wantLayout(t, fmt.Sprint("header-", reflect.ValueOf(seg).Elem().FieldByName("head").Elem().FieldByName("Version").Uint()), s.describe(seg))
	tokens := must(sema.OpenSemaphore(seg, "semaphore"))
	wantLayout(t, nameOf(tokens), s.describe(tokens))
	set := setOf(seg, slots)
	wantLayout(t, nameOf(set), s.describe(set))
	eachSubject(t, func(t *testing.T, open func(*sema.Set) subject) {
		seg, s := attach(t)
		set := setOf(seg, slots)
		s.describe(set)
		source := open(set).source
		wantLayout(t, nameOf(source), s.describe(observe.Core(source)))
	})
}

func wantLayout(t *testing.T, name, layout string) {
	path := "testdata/" + name + ".txt"
	want, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) && *record {
		want, err = []byte(layout), os.WriteFile(path, []byte(layout), 0o644)
	}
	if err != nil {
		t.Fatalf("%v; for a new version, run this test with -record-layout", err)
	}
	// Only the last line of either lacks a newline, so a longer text differs before it ends.
	got := strings.SplitAfter(layout, "\n")
	for i, line := range strings.SplitAfter(string(want), "\n") {
		if got[i] != line {
			t.Fatalf("%s:%d has %q, and this build %q. If more than a name has changed, raise the family's version in package kind, "+
				"or for the header layoutVersion in package segment.", path, i+1, line, got[i])
		}
	}
}

// A survey describes what handles point to in a mapping.
type survey struct {
	mapping reflect.Value
	seen    map[part]bool
	parts   []namedPart
	structs map[string]string
}

type part struct {
	address uintptr
	of      reflect.Type
}

type namedPart struct {
	offset      uintptr
	description string
}

// describe lists the parts that root reaches and that no earlier root did, by their offsets
// from the first, and then the fields of their structs.
func (s *survey) describe(root any) (text string) {
	s.parts, s.structs = nil, map[string]string{}
	s.walk(reflect.ValueOf(root), nil)
	slices.SortStableFunc(s.parts, func(a, b namedPart) int { return cmp.Compare(a.offset, b.offset) })
	for _, p := range s.parts {
		text += fmt.Sprintf("%8d %s\n", p.offset-s.parts[0].offset, p.description)
	}
	for _, name := range slices.Sorted(maps.Keys(s.structs)) {
		text += "\n" + s.structs[name]
	}
	return text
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
		s.structs[t.String()] = text
	}
	return fmt.Sprintf("%s (%d)", t, t.Size())
}
