//go:build linux

package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/report"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

const (
	pageFormat  = "html"
	defaultPage = "report.html"
)

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report FILE.json...",
		Short: "Draw result files as one self-contained HTML page, or print their table",
		Example: "  wakebench report commit.json syncrep.json --out report.html\n" +
			"  wakebench report commit.json --format table",
		Args: cobra.MinimumNArgs(1),
	}
	format := cmd.Flags().String("format", pageFormat, "html, table, json or benchstat")
	out := cmd.Flags().String("out", "", "`file` to write (default "+defaultPage+" for html, or else standard output)")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if *format == pageFormat && !cmd.Flags().Changed("out") {
			*out = defaultPage
		}
		if err := writeReport(*out, *format, paths); err != nil {
			return err
		}
		if *out != "" {
			cmd.PrintErrln("Wrote", *out)
		}
		return nil
	}
	return cmd
}

func writeReport(out, format string, paths []string) error {
	formats := []string{pageFormat, string(result.Table), string(result.JSON), string(result.Benchstat)}
	if err := errors.Join(wakebench.OneOf("--format", formats, format), checkOut(out)); err != nil {
		return err
	}
	if format == pageFormat {
		return report.Create(out, paths...)
	}
	return report.Reprint(out, result.Format(format), paths...)
}
