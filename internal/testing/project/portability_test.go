package project

import (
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
	for _, target := range []struct{ os, arch, flag string }{
		{"linux", "arm64", asReleased},
		{"linux", "riscv64", unoptimized},
		{"darwin", "arm64", unoptimized},
		{"windows", "amd64", unoptimized},
	} {
		t.Run(target.os+"-"+target.arch, func(t *testing.T) {
			env := []string{"CGO_ENABLED=0", "GOOS=" + target.os, "GOARCH=" + target.arch}
			output(t, command(t, root, env, goTool, append([]string{"build", target.flag}, packages...)...))
		})
	}
}
