//go:build linux

package doctor

import "errors"

type verdict int

const (
	unknown verdict = iota // the trial could not be made
	yes
	no
	fatal // a seccomp filter ended the trial, as it would a program
)

// A finding is the outcome of a trial.
type finding struct {
	Verdict verdict
	Detail  string
	Remedy  string // empty if none is needed
}

func works(detail string) finding { return finding{yes, detail, ""} }

func fails(err error, remedy string) finding { return finding{no, err.Error(), remedy} }

func (f finding) ok() bool { return f.Verdict == yes }

func (f finding) err() error {
	if f.ok() {
		return nil
	}
	return errors.New(f.Detail)
}

func (f finding) String() string {
	return [...]string{unknown: "unknown", yes: "yes", no: "no", fatal: "no"}[f.Verdict] + ": " + f.Detail
}
