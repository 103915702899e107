//go:build linux

package wakebench

import "github.com/wakeup/wakeup/cmd/internal/wakebench/result"

// A child finds childEnv set, and these descriptors open.
const (
	childEnv  = "WAKEBENCH_CHILD"
	controlFD = 3 // a socket that carries orders and replies as JSON
	segmentFD = 4
)

// A step is one thing that a child can be told to do. The package comment
// gives their order.
type step string

const (
	stepOpen     step = "open"
	stepReady    step = "ready"
	stepStart    step = "start"
	stepMark     step = "mark" // read the meters, at either end of the window
	stepDrain    step = "drain"
	stepStop     step = "stop"
	stepFinish   step = "finish"
	stepDescribe step = "describe" // for the watchdog, at any time after open
)

type order struct {
	Step step

	// For stepOpen.
	Spec   Spec   `json:",omitzero"`
	Role   Role   `json:",omitzero"`
	Host   int    `json:",omitzero"`
	Helper Helper `json:",omitzero"`

	// For stepDescribe.
	Clients []int `json:",omitzero"`
}

// A reply says that a step is done. One with Error set may come at any time.
type reply struct {
	Step     step
	Error    string `json:",omitzero"`
	FailedAt int64  `json:",omitzero"` // by Now

	// For stepMark.
	Usage usage `json:",omitzero"`

	// For stepStop.
	Figures result.Figures `json:",omitzero"`
	Backend string         `json:",omitzero"`

	// For stepFinish.
	Latency, Wake samples `json:",omitzero"`

	// For stepDescribe: a line for each client asked about.
	States []string `json:",omitzero"`
}
