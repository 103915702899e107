//go:build linux

package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

// explainFlagError catches a long flag with one dash, which the parser took for a short
// flag and its value.
func explainFlagError(cmd *cobra.Command, err error) error {
	for _, arg := range os.Args[1:] {
		name, _, _ := strings.Cut(arg, "=")
		if name, ok := strings.CutPrefix(name, "-"); ok && cmd.Flags().Lookup(name) != nil {
			return fmt.Errorf("-%s needs two dashes: use --%[1]s", name)
		}
	}
	return err
}
