// Package command has what the project's commands share.
package command

import "runtime/debug"

// Version returns what a release build was stamped with, or else what go install recorded.
func Version(stamped string) string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
