// Package kind says what a region of a segment is. Each family of regions has a version
// of its own, so a change to one primitive leaves the segment's format, and every other
// primitive, as it was.
package kind

import (
	"fmt"
	"strings"
)

// A Family is a number in a segment's directory. Never change or reuse one.
type Family uint8

// The families.
const (
	Bytes Family = iota
	View
	Semaphore
	Set
	Weighted
	Lock
	Group
	Array
	Pipeline
	Registry
	Queue
	Watermark
	Primary
)

// Raise a family's version when the layout or the meaning of its shared state changes.
// The embedder's regions have none. An upgrade drops only what is OnSet, so a new version of
// the semaphore would need a step there that carries its tokens over.
var families = [...]struct {
	name    string
	version uint8
	perRun  bool
}{
	Bytes:     {name: "bytes"},
	View:      {name: "view"},
	Semaphore: {name: "semaphore", version: 1},
	Set:       {name: "set", version: 1},
	Weighted:  {name: "weighted", version: 1, perRun: true},
	Lock:      {name: "lock", version: 1},
	Group:     {name: "group", version: 1},
	Array:     {name: "procarray", version: 1},
	Pipeline:  {name: "pipeline", version: 1, perRun: true},
	Registry:  {name: "registry", version: 1, perRun: true},
	Queue:     {name: "queue", version: 1, perRun: true},
	Watermark: {name: "watermark", version: 1, perRun: true},
	Primary:   {name: "primary", version: 1, perRun: true},
}

// Known is false for a family of a later release, or one that damage has made up.
func (f Family) Known() bool { return int(f) < len(families) }

// String returns the word that reports use.
func (f Family) String() string {
	if !f.Known() {
		return "unknown"
	}
	return families[f].name
}

// Version returns this build's version of a Known family.
func (f Family) Version() uint8 { return families[f].version }

// PerRun reports whether a Known family's state is zeroed by a start that finds nobody
// attached. It is if all that it holds is waits, and claims about the world outside,
// which may have changed since. The others hold tokens, IDs or a repair that is owed.
func (f Family) PerRun() bool { return families[f].perRun }

// OnSet reports whether the family is a set, or has state for each slot of one.
func (f Family) OnSet() bool { return f >= Set }

// Limits are the numbers of a config that every opener must agree on.
type Limits [5]uint64

// A Kind is a family, and what else its openers must agree on.
type Kind struct {
	Family Family
	Limits Limits
	Type   string // the table.Shape of a view's values or a group's items
}

// Shape describes the limits or the type, for people to read.
func (k Kind) Shape() string {
	switch l := k.Limits; {
	case k.Family == Weighted:
		return fmt.Sprint(l[0], " permits")
	case k.Family == Pipeline:
		return fmt.Sprintf("MaxClients %d, MaxInFlight %d, MaxRequest %d, MaxReply %d and Buffer %d", l[0], l[1], l[2], l[3], l[4])
	case k.Family == Watermark && l[0] != 0:
		return "DoneIfAbandoned"
	}
	return k.Type
}

// String is for messages.
func (k Kind) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%v (%s)", k.Family, k.Shape()), " ()")
}
