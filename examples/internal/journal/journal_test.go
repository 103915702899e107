//go:build linux

package journal

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// testdata/v1.log holds these. Every later release must read it: never rewrite it.
var fixtureTexts = []string{"first", "", "żółw", strings.Repeat("x", MaxText), "last"}

func fixture(t *testing.T) []byte {
	t.Helper()
	content, err := os.ReadFile("testdata/v1.log")
	must(t, err)
	return content
}

func TestVersion1StillOpens(t *testing.T) {
	path := fileWith(t, fixture(t))
	must(t, appendTexts(t, open(t, path), "new"))
	holds(t, path, append(slices.Clone(fixtureTexts), "new"))
}

func TestWriterKeepsToTheFormat(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	must(t, appendTexts(t, open(t, path), fixtureTexts...))
	if got, _ := os.ReadFile(path); !bytes.Equal(got, fixture(t)) {
		t.Errorf("wrote %q, want %q", got, fixture(t))
	}
}

func TestLogCutAtAnyByteKeepsItsWholeRecords(t *testing.T) {
	content := fixture(t)
	path := fileWith(t, nil)
	for cut := range content {
		var want []string
		end := len(header)
		for _, text := range fixtureTexts {
			if end += 5 + len(text); end <= cut {
				want = append(want, text)
			}
		}
		must(t, os.WriteFile(path, content[:cut], 0o600))
		holds(t, path, want)
		if cut < 40 || cut > len(content)-16 { // the rest is the same record, and syncs are slow
			must(t, appendTexts(t, open(t, path), "new"))
			holds(t, path, append(want, "new"))
		}
	}
}

func TestGarbledTailIsCutOff(t *testing.T) {
	flipped := fixture(t)
	flipped[len(flipped)-1] ^= 1
	for content, kept := range map[string]int{
		string(flipped): 4,
		string(fixture(t)) + strings.Repeat("\x00", maxTornTail): 5,
	} {
		path := fileWith(t, []byte(content))
		must(t, appendTexts(t, open(t, path), "new"))
		holds(t, path, append(slices.Clone(fixtureTexts[:kept]), "new"))
	}
}

func TestOtherFilesAreRefusedAndLeftAlone(t *testing.T) {
	for cause, content := range map[string]string{
		"is not a log":         "my notes\n",
		"has version 2":        magic + "\x02",
		"is damaged at byte 8": header + strings.Repeat("\x00", maxTornTail+1),
	} {
		path := fileWith(t, []byte(content))
		_, err := Open(path)
		for _, err := range []error{err, Read(path, func(string) {})} {
			if err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("got %v, want an error that says %q", err, cause)
			}
		}
		if after, _ := os.ReadFile(path); string(after) != content {
			t.Errorf("a file that %s was changed", cause)
		}
	}
}

func TestFailedWriteHidesNoLaterRecord(t *testing.T) {
	path := fileWith(t, nil)
	failing, other := open(t, path), open(t, path)
	must(t, appendTexts(t, failing, "before"))

	var limit unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &limit))
	must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 100, Max: limit.Max}))
	err := appendTexts(t, failing, "fits", strings.Repeat("x", 200))
	must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &limit))
	if !errors.Is(err, unix.EFBIG) {
		t.Fatalf("got %v, want EFBIG", err)
	}

	must(t, appendTexts(t, other, "after"))
	holds(t, path, []string{"before", "after"})
}

func TestOversizeBatchIsRefused(t *testing.T) {
	path := fileWith(t, nil)
	if open(t, path).Append(make([]Record, MaxBatch+1)) == nil {
		t.Error("Append took a batch that could not be told from damage")
	}
	holds(t, path, nil)
}

func fileWith(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "log")
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

func open(t *testing.T, path string) *Journal {
	t.Helper()
	j, err := Open(path)
	must(t, err)
	t.Cleanup(func() { j.Close() })
	return j
}

func appendTexts(t *testing.T, j *Journal, texts ...string) error {
	t.Helper()
	var records []Record
	for _, text := range texts {
		record, err := NewRecord(text)
		must(t, err)
		records = append(records, record)
	}
	return j.Append(records)
}

func holds(t *testing.T, path string, want []string) {
	t.Helper()
	var got []string
	must(t, Read(path, func(text string) { got = append(got, text) }))
	if !slices.Equal(got, want) {
		t.Fatalf("the log holds %q, want %q", got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestReadRangeGivesOnlyWholeRecordsBetweenTwoEnds(t *testing.T) {
	path := fileWith(t, fixture(t))
	j := open(t, path)
	from := j.End()
	must(t, appendTexts(t, j, "a", "b"))
	to := j.End()
	must(t, appendTexts(t, j, "c"))
	for start, want := range map[int64][]string{0: append(slices.Clone(fixtureTexts), "a", "b"), from: {"a", "b"}, to: nil} {
		var got []string
		must(t, ReadRange(path, start, to, func(text string) { got = append(got, text) }))
		if !slices.Equal(got, want) {
			t.Errorf("from %d: got %q, want %q", start, got, want)
		}
	}
	for _, bad := range [][2]int64{{from + 1, to}, {from, to - 1}, {to, from}, {to, j.End() + 1}} {
		if ReadRange(path, bad[0], bad[1], func(string) {}) == nil {
			t.Errorf("bytes %d to %d were read as whole records", bad[0], bad[1])
		}
	}
}
