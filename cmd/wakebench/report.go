//go:build linux

package main

import (
	"github.com/spf13/cobra"

	"github.com/wakeup/wakeup/cmd/internal/wakebench/outfile"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/report"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

const defaultPage = "report.html"

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report FILE.json...",
		Short: "Draw result files as one self-contained HTML page, or print their table",
		Example: "  wakebench report commit.json syncrep.json --out report.html\n" +
			"  wakebench report commit.json --format table",
		Args: cobra.MinimumNArgs(1),
	}
	var out output
	out.addFlags(cmd, report.HTML, defaultPage+" for html, or else -")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if (out.format == "" || out.format == report.HTML) && !cmd.Flags().Changed("out") {
			out.path = defaultPage
		}
		if err := out.resolve(report.HTML); err != nil {
			return err
		}
		if err := report.Create(out.path, out.format, paths...); err != nil {
			return err
		}
		if !outfile.IsStdout(out.path) {
			cmd.PrintErrln("Wrote", result.Printable(out.path))
		}
		return nil
	}
	return cmd
}
