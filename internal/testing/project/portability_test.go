package project

import (
	"slices"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/testenv"
)

func TestLibraryCompilesForOtherPlatforms(t *testing.T) {
	skipUnlessAsked(t)
	goTool := testenv.Program(t, "go")
	var packages []string
	for _, layer := range layers {
		packages = append(packages, "./"+layer)
	}
	const (
		asReleased  = "-trimpath"          // the release then finds this build in the cache
		unoptimized = "-gcflags=all=-N -l" // a third quicker, for code that is never run
	)
	// Package metrics is the same on every platform, and its imports take longer than all the rest.
	butMetrics := slices.DeleteFunc(slices.Clone(packages), func(p string) bool { return p == "./metrics" })
	for _, target := range []struct {
		os, arch, flag string
		packages       []string
	}{
		{"linux", "arm64", asReleased, packages},
		{"linux", "riscv64", unoptimized, butMetrics},
		{"darwin", "arm64", unoptimized, butMetrics},
		{"windows", "amd64", unoptimized, packages},
	} {
		t.Run(target.os+"-"+target.arch, func(t *testing.T) {
			env := []string{"CGO_ENABLED=0", "GOOS=" + target.os, "GOARCH=" + target.arch}
			output(t, command(t, root, env, goTool, append([]string{"build", target.flag}, target.packages...)...))
		})
	}
}
