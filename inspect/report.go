package inspect

import "time"

// A Report describes a segment. Its strings are the segment's own, and can hold any
// character. Only the verdicts are safe to print as they are.
type Report struct {
	Path string `json:"path"`
	// Verdicts says in plain words what seems wrong. The wording may change.
	Verdicts []string `json:"verdicts"`
	// Stale is true if no process is attached. The rest is then what the last run left.
	Stale bool `json:"stale"`
	// NameLost is true if the file was deleted, or Path now names another.
	NameLost bool `json:"name_lost"`
	// Size is the file's, and Free what is left of it for new regions, in bytes.
	Size int `json:"size"`
	Free int `json:"free"`
	// Deaths counts the attachments that have ended without Close.
	Deaths uint64 `json:"deaths"`
	// LastDeaths says who they were, the latest first: any that nobody has noticed yet, and up to 64 more.
	LastDeaths []Death `json:"last_deaths"`
	// Processes has the dead too, until a survivor has noticed them.
	Processes []Attachment `json:"processes"`
	Regions   []Region     `json:"regions"`
	// Primitives has the sets too.
	Primitives []Primitive `json:"primitives"`
}

// A State says whether a process can run.
type State string

// The states. A process whose state the kernel will not give, such as a foreign one,
// counts as stopped once it has not run for about three seconds.
const (
	Alive   State = "alive"
	Stopped State = "stopped" // by a signal or a debugger
	Frozen  State = "frozen"  // with its cgroup
	Dead    State = "dead"    // or it has closed the segment or the set
)

// A Process is one that is or was attached.
type Process struct {
	// PID is the one that the process itself sees, or 0 if it is dead and forgotten.
	PID int `json:"pid"`
	// Name is the kernel's for it, of at most 15 bytes.
	Name  string `json:"name"`
	State State  `json:"state"`
	// Foreign is true if PID is of another PID namespace, such as a container's.
	Foreign bool `json:"foreign,omitempty"`
}

// A Death is the end of a process that had not closed the segment. It came between the two times.
type Death struct {
	Process
	// LastRan is within a second of when it died, or was stopped. It is zero if that is not known.
	LastRan time.Time `json:"last_ran,omitzero"`
	// Noticed is zero until a survivor, or the next run, has found it dead.
	Noticed time.Time `json:"noticed,omitzero"`
}

// An Attachment is a process, and how it sends wakes.
type Attachment struct {
	Process
	// Backend is "io_uring" or "futex", or empty if it has no set open.
	Backend string `json:"backend,omitempty"`
	// Fallback says why it gave up io_uring, if it did, as [wake.Reason] does.
	Fallback string `json:"fallback,omitempty"`
	// Silence is for at least how long it has not run, unless it is alive.
	Silence time.Duration `json:"silence_ns,omitempty"`
}

// A Region is a named part of a segment.
type Region struct {
	// Name is empty if nobody has opened the region since an upgrade. One of 119 bytes or
	// more is cut, and ends in "...". If two are then alike, the later has "#" and a number.
	Name string `json:"name"`
	// Kind is a Primitive's, "view" for one from [shm.Value] or [shm.Slice], or "bytes".
	Kind string `json:"kind"`
	// Shape gives its limits, or the type of its items or values, for people to read.
	Shape string `json:"shape,omitempty"`
	// Set names the set that a primitive was opened on.
	Set  string `json:"set,omitempty"`
	Size int    `json:"size"`
}

// A Primitive describes one, or a set. Fields that do not apply to its kind are zero.
type Primitive struct {
	Name string `json:"name"`
	// Kind is "set", "semaphore", "weighted", "lock", "group", "pipeline", "registry",
	// "procarray", "queue", "watermark" or "primary".
	Kind string `json:"kind"`
	Set  string `json:"set,omitempty"`
	// Verdict says in plain words what seems wrong, if anything does.
	Verdict string `json:"verdict,omitempty"`

	// Waiters counts the callers that wait. A set's are all who sleep on its slots. A
	// pipeline's are its requests in flight, and the callers that wait for room.
	Waiters int `json:"waiters"`
	// Waiting has them by process, the most first.
	Waiting []Waiting `json:"waiting,omitempty"`
	Holders []Holder  `json:"holders,omitempty"`

	// Capacity and Taken count a set's slots, a Weighted's permits or a pipeline's clients.
	Capacity uint64 `json:"capacity,omitempty"`
	Taken    uint64 `json:"taken,omitempty"`
	// Tokens are a semaphore's.
	Tokens int `json:"tokens,omitempty"`

	// Blocked counts those of a pipeline's waiters that wait for room, and Unreaped the answers that no caller has had yet.
	Blocked  uint64 `json:"blocked,omitempty"`
	Unreaped uint64 `json:"unreaped,omitempty"`
	// Failed counts the requests, or a group's items, that have ended with a leader's error. A
	// pipeline also counts those whose leader had gone.
	Failed uint64 `json:"failed,omitempty"`
	// Failing is set for a minute after the leader has failed a batch, or ten of those in a row.
	Failing *Failure `json:"failing,omitempty"`
	// Draining is true while a pipeline refuses new requests.
	Draining bool `json:"draining,omitempty"`

	// Positions has one for a queue or a watermark, and three for a primary.
	Positions []Position `json:"positions,omitempty"`
	// Rule is a primary's Config, and Needed how many standbys that asks for.
	Rule     string    `json:"rule,omitempty"`
	Needed   int       `json:"needed,omitempty"`
	Standbys []Standby `json:"standbys,omitempty"`

	// Oldest is the transaction that holds a proc array's OldestXmin back, if any does.
	Oldest *Transaction `json:"oldest,omitempty"`
	// InDoubt counts its transactions whose process is gone, and that Resolve has yet to settle.
	InDoubt int `json:"in_doubt,omitempty"`

	// Broken says why calls fail with ErrBroken, if they do.
	Broken string `json:"broken,omitempty"`
	// Closed gives the cause, after CloseWithError.
	Closed string `json:"closed,omitempty"`
}

// A Failure is the last error that a leader gave.
type Failure struct {
	Text string        `json:"text"`
	Age  time.Duration `json:"age_ns"`
}

// Waiting is one process's waiters.
type Waiting struct {
	Process
	Count int `json:"count"`
}

// A Role is a way of holding a primitive.
type Role string

// The roles.
const (
	Writer   Role = "writer"   // has a lock exclusively
	Reader   Role = "reader"   // has Count shared holds, and took the last Age ago
	Next     Role = "next"     // has waited so long that a lock is kept for it
	Permits  Role = "permits"  // has Count; Age is how long waiters have gone unserved
	Leader   Role = "leader"   // leads a pipeline, whether or not it has work
	Batch    Role = "batch"    // leads a group, or has Count of a pipeline's requests; Age is the oldest batch's
	Away     Role = "away"     // leads a pipeline, has no batch, and has left Count requests untaken
	Full     Role = "full"     // has a pipeline's client that admits nothing, with Count completions that nobody reaps
	Open     Role = "open"     // has the open position that a watermark stands at
	Repairer Role = "repairer" // runs a lock's or a group's Repair, or a proc array's Resolve
	Inside   Role = "inside"   // has a lock of the library's own, which it keeps only if it cannot run
)

// A Holder is a process that has what others may be waiting for.
type Holder struct {
	Process
	Role  Role          `json:"role"`
	Count uint64        `json:"count"`
	Age   time.Duration `json:"age_ns"`
}

// A Position is how far a queue, or one level of a primary, has got.
type Position struct {
	// Level is "write", "flush" or "apply"; a queue's is "position", and a watermark's "watermark".
	Level    string `json:"level"`
	Released uint64 `json:"released"`
	Waiters  int    `json:"waiters"`
	// Lag is how far beyond Released the furthest waiter's position is.
	Lag uint64 `json:"lag"`
	// Stalled is how long it has had waiters and stood still.
	Stalled time.Duration `json:"stalled_ns"`
}

// A Standby is one connection to a primary.
type Standby struct {
	Name string `json:"name"`
	// SyncState is "sync", "potential", "quorum" or "async", as in PostgreSQL; or "catchup" for
	// one that is listed, but has not caught up and reported a flush position. Of connections
	// that share a name, all but one are "potential".
	SyncState string  `json:"sync_state"`
	Sender    Process `json:"sender"`
	Write     uint64  `json:"write"`
	Flush     uint64  `json:"flush"`
	Apply     uint64  `json:"apply"`
}

// A Transaction is one that is open.
type Transaction struct {
	Process
	// ID is 0 if it has only taken a snapshot, and Xmin if it has taken none.
	ID   uint64 `json:"id"`
	Xmin uint64 `json:"xmin"`
	// Age counts from when it became the oldest, or from when its process last ran.
	Age time.Duration `json:"age_ns"`
}
