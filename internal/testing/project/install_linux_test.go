package project

import (
	"debug/elf"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/testenv"
)

// documentedVersion is the version that docs/install.md releases.
const documentedVersion = "v0.1.0"

// TestInstallAsDocumented runs the commands of docs/install.md as a user
// would: outside the checkout, with an empty module cache.
func TestInstallAsDocumented(t *testing.T) {
	skipUnlessAsked(t)
	for _, program := range []string{"go", "git", "tar", "gzip", "sha256sum"} {
		testenv.Program(t, program)
	}
	clone := t.TempDir()
	dist := filepath.Join(clone, "dist")
	cache := output(t, command(t, root, nil, "go", "env", "GOMODCACHE"))
	env := []string{
		"CLONE=" + clone, "DIST=" + dist,
		// No network: dependencies come from our own cache, and git reads only files.
		"GOMODCACHE=" + t.TempDir(), "GOPROXY=file://" + cache + "/cache/download",
		"GOSUMDB=off", "GOPRIVATE=", "GONOPROXY=", "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_GLOBAL=" + os.DevNull, "GOWORK=off",
		// -trimpath lets builds in different directories share their work.
		"GOFLAGS=-modcacherw -trimpath", "CGO_ENABLED=0",
	}
	commitWorkingTree(t, clone, env)

	script := documentedCommands(t)
	follow := func(t *testing.T, heading, dir string, more ...string) string {
		t.Helper()
		commands, ok := script[heading]
		if !ok {
			t.Fatalf("docs/install.md has no commands under %q", heading)
		}
		return output(t, command(t, dir, slices.Concat(env, more), "sh", "-ec", commands))
	}
	follow(t, "Building a release", clone)

	t.Run("release is static, and has what an operator needs", func(t *testing.T) {
		for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
			dir, name := t.TempDir(), "wakebench-"+documentedVersion+"-linux-"+arch
			output(t, command(t, dir, nil, "tar", "-xzf", filepath.Join(dist, name+".tar.gz")))
			for _, program := range []string{"wakebench", "wakestat"} {
				binary, err := elf.Open(filepath.Join(dir, name, program))
				check(t, err)
				dynamic := slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
				if dynamic || binary.Machine != machine {
					t.Errorf("%s in %s: machine %v, dynamic %v", program, name, binary.Machine, dynamic)
				}
				check(t, binary.Close())
			}
			for _, file := range []string{"README.md", "docs/troubleshooting.md", "deploy/prometheus/alerts.yml", "deploy/grafana/wakeup.json"} {
				_, err := os.Stat(filepath.Join(dir, name, file))
				check(t, err)
			}
		}
	})
	t.Run("binary archive", func(t *testing.T) {
		dir := publicDir(t)
		checksums, version, _ := strings.Cut(follow(t, "From a binary archive", dir), "src.tar.gz: OK\n")
		if strings.Count(checksums, ": OK") != 2 || strings.Count(version, documentedVersion) != 2 {
			t.Errorf("want three checksums and then both versions; got %q and %q", checksums, version)
		}
		runAsOrdinaryUser(t, dir)
	})
	for _, heading := range []string{"From a git clone", "From the source archive"} {
		t.Run(heading, func(t *testing.T) {
			app, bin := t.TempDir(), publicDir(t)
			check(t, os.CopyFS(app, os.DirFS("testdata/app")))
			output(t, command(t, app, env, "go", "mod", "init", "example.com/app"))
			script[heading] += "go mod tidy\ngo run .\n"
			if got := follow(t, heading, app, "GOBIN="+bin); got != "woken" {
				t.Errorf("the dependent module printed %q", got)
			}
			runAsOrdinaryUser(t, bin)
		})
	}
	if len(script) != 4 {
		t.Errorf("docs/install.md has commands under %d headings, of which this test runs 4", len(script))
	}
}

// documentedCommands returns the sh blocks of docs/install.md by heading.
func documentedCommands(t *testing.T) map[string]string {
	page, err := os.ReadFile(filepath.Join(root, "docs", "install.md"))
	check(t, err)
	shBlock := regexp.MustCompile("(?s)```sh\n(.*?)```")
	script := map[string]string{}
	for section := range strings.SplitSeq(string(page), "\n## ") {
		heading, _, _ := strings.Cut(section, "\n")
		for _, block := range shBlock.FindAllStringSubmatch(section, -1) {
			script[heading] += block[1]
		}
	}
	return script
}

// commitWorkingTree makes dir a repository of the files as they are now, so
// that uncommitted changes are tested too.
func commitWorkingTree(t *testing.T, dir string, env []string) {
	tree, err := filepath.Abs(root)
	check(t, err)
	git := func(args ...string) { output(t, command(t, dir, env, "git", args...)) }
	git("init", "--quiet")
	git("--work-tree", tree, "add", "--all")
	git("-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message", "Snapshot")
	git("checkout", "--quiet", "--", ".")
}

// publicDir returns a temporary directory that any user can enter.
func publicDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "wakeup-install-")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	check(t, os.Chmod(dir, 0o755))
	return dir
}

// runAsOrdinaryUser has the wakestat in dir list segments, and the wakebench run the
// commit workload across processes, with no privileges and an empty environment.
func runAsOrdinaryUser(t *testing.T, dir string) {
	t.Helper()
	run := func(program string, args ...string) string {
		cmd := exec.CommandContext(t.Context(), filepath.Join(dir, program), args...)
		cmd.Dir, cmd.Env = dir, []string{}
		if os.Geteuid() == 0 {
			const nobody = 65534
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		return output(t, cmd)
	}
	if got := run("wakestat", "--format", "json"); !strings.Contains(got, `"segments":[`) {
		t.Errorf("wakestat printed %q", got)
	}
	var f struct {
		Results []struct {
			Workload, Mode     string
			Started, Completed uint64
		}
	}
	check(t, json.Unmarshal([]byte(run("wakebench",
		"--clients", "64", "--procs", "2", "--duration", "200ms", "--warmup", "50ms", "--runs", "1", "--format", "json")), &f))
	// Without ring wakes, two of the four modes remain.
	if len(f.Results) < 2 {
		t.Errorf("%d modes ran, want at least 2", len(f.Results))
	}
	for _, r := range f.Results {
		if r.Workload != "commit" || r.Completed == 0 || r.Completed != r.Started {
			t.Errorf("%s, %s: completed %d of %d", r.Workload, r.Mode, r.Completed, r.Started)
		}
	}
}
