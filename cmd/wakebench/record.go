//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakeup/wakeup/cmd/internal/command"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/machine"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/outfile"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/report"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// A record is the results of this command, with the circumstances of their measuring.
type record struct {
	file  *result.File
	meter machine.Meter
}

// tuning names the variables that change what is measured. GOMAXPROCS has its own key.
var tuning = []string{"WAKEUP_BACKEND", "WAKEUP_BUSY_POLL", "GOGC", "GOMEMLIMIT", "GODEBUG"}

func newRecord() record {
	file := result.NewFile(command.Version(version))
	processors, _ := machine.Allowed() // without them, the file only says less
	processors.Describe(&file.Env)
	var variables []string
	for _, name := range tuning {
		if value := os.Getenv(name); value != "" {
			variables = append(variables, name+"="+quote(value))
		}
	}
	file.Env.Variables = strings.Join(variables, " ")
	line := "wakebench"
	for _, arg := range os.Args[1:] {
		line += " " + quote(arg)
	}
	file.Invocations = []result.Invocation{{Date: time.Now().UTC().Truncate(time.Second), Command: line}}
	return record{file, processors.StartMeter()}
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// quote writes a word so that a shell reads it back.
func quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// checkpoint writes the runs so far as a result file, which outlasts even SIGKILL. It
// ignores failure, which finish will meet too.
func (r record) checkpoint(path string) {
	r.file.Invocations[0].Load = r.meter.Load()
	partial := *r.file
	partial.Interrupted = true
	var text bytes.Buffer
	if partial.Write(&text, result.JSON) == nil {
		_ = outfile.Write(path, text.Bytes())
	}
}

// finish saves what was measured, however the runs ended, and only then prints anything:
// Ctrl-C may have ended the reader of standard error, and a write to it would be fatal.
func (r record) finish(cmd *cobra.Command, runErr error, outputs ...output) error {
	if len(r.file.Results) == 0 {
		return runErr
	}
	r.file.Invocations[0].Load = r.meter.Load()
	var saveErr error
	var written []string
	for _, o := range outputs {
		err := report.Save(o.path, o.format, report.Input{File: r.file})
		if saveErr = errors.Join(saveErr, err); err == nil && !outfile.IsStdout(o.path) {
			written = append(written, result.Printable(o.path))
		}
	}
	if first := outputs[0]; first.format != result.Table || !outfile.IsStdout(first.path) { // a table ends with it
		cmd.PrintErr(r.file.Conclusion())
	}
	if written != nil {
		cmd.PrintErrln("\nWrote", strings.Join(written, " and "))
	}
	if saveErr != nil && errors.Is(runErr, context.Canceled) {
		complain(saveErr) // main will say only that it was interrupted
	}
	return errors.Join(runErr, saveErr)
}
