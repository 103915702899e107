//go:build linux

package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/report"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

// An output is where results go, and in what form.
type output struct {
	path   string
	format result.Format
}

func (o *output) addFlags(cmd *cobra.Command, usualFormat result.Format, usualPath string) {
	cmd.Flags().StringVar((*string)(&o.format), "format", "",
		report.Formats+" (default by the extension of --out, or else "+string(usualFormat)+")")
	cmd.Flags().StringVar(&o.path, "out", "", "`file` to write, or - for standard output (default "+usualPath+")")
}

// resolve settles the format, and checks that the file can be written.
func (o *output) resolve(usual result.Format) (err error) {
	o.format, err = report.ChooseFormat(o.path, o.format, usual)
	return errors.Join(err, checkOut(o.path))
}
