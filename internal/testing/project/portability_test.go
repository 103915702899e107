package project

import (
	"testing"

	"github.com/wakeup/wakeup/internal/testing/testenv"
)

func TestLibraryCompilesForOtherPlatforms(t *testing.T) {
	skipUnlessAsked(t)
	goTool := testenv.Program(t, "go")
	// With -trimpath, the arm64 build is cached for the release.
	args := []string{"build", "-trimpath"}
	for _, layer := range layers {
		args = append(args, "./"+layer)
	}
	for _, target := range []struct{ os, arch string }{
		{"linux", "arm64"}, {"linux", "riscv64"}, {"darwin", "arm64"}, {"windows", "amd64"},
	} {
		t.Run(target.os+"-"+target.arch, func(t *testing.T) {
			env := []string{"CGO_ENABLED=0", "GOOS=" + target.os, "GOARCH=" + target.arch}
			output(t, command(t, root, env, goTool, args...))
		})
	}
}
