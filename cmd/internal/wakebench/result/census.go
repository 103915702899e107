package result

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
)

// An entry as short as {} takes hundreds of bytes once decoded, so a file's size
// does not bound its memory. These do. So many entries with all their keys do not
// fit in maxFileBytes.
const (
	maxResults     = 200_000
	maxRuns        = 500_000
	maxSizeBuckets = 3_000_000
	// maxNotes is far beyond the handful that a benchmark writes.
	maxNotes = 100_000
	// maxInvocations is as far beyond the number of files that anyone joins.
	maxInvocations = 100_000
)

// A list is a key whose value is decoded into a slice.
type list struct {
	key    string
	limit  int
	within []*list // the lists that its entries can have
	count  int     // over the whole file
}

// checkCounts refuses a file with too many entries, without decoding any. The
// data must be one well-formed JSON value.
func checkCounts(data []byte) error {
	buckets := &list{key: "group_sizes", limit: maxSizeBuckets}
	runs := &list{key: "runs", limit: maxRuns, within: []*list{buckets}}
	results := &list{key: "results", limit: maxResults, within: []*list{runs, buckets}}
	file := &list{within: []*list{results, {key: "notes", limit: maxNotes}, {key: "invocations", limit: maxInvocations}}}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	return file.walk(dec)
}

// walk counts the entries in the next value, which is l or one of its entries.
func (l *list) walk(dec *json.Decoder) error {
	opening, err := dec.Token()
	if _, nested := opening.(json.Delim); err != nil || !nested {
		return err
	}
	for dec.More() {
		if opening == json.Delim('[') {
			err = l.walkEntry(dec)
		} else {
			err = l.walkMember(dec)
		}
		if err != nil {
			return err
		}
	}
	_, err = dec.Token()
	return err
}

func (l *list) walkEntry(dec *json.Decoder) error {
	if l.count++; l.count > l.limit {
		return fmt.Errorf("the file has more than the limit of %d entries in %q", l.limit, l.key)
	}
	if l.within == nil {
		return dec.Decode(new(ignored))
	}
	return l.walk(dec)
}

func (l *list) walkMember(dec *json.Decoder) error {
	token, err := dec.Token()
	if err != nil {
		return err
	}
	key, _ := token.(string)
	for _, inner := range l.within {
		if strings.EqualFold(key, inner.key) { // as encoding/json matches keys
			return inner.walk(dec)
		}
	}
	return dec.Decode(new(ignored))
}

// ignored stands for any JSON value.
type ignored struct{}

func (*ignored) UnmarshalJSON([]byte) error { return nil }
