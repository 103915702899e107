package project

import (
	"archive/zip"
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/internal/testing/testenv"
)

// layoutOne is the released commit that has segment layout 1.
const layoutOne = "ad43b395dc6f28bd21e7cdfaa071688b8f81dcbc"

// buildService builds testdata/service against that commit and against this tree.
func buildService(t *testing.T) (released, rebuilt string) {
	if testing.Short() {
		t.Skip("slow: builds two programs")
	}
	goTool, dir := testenv.Program(t, "go"), t.TempDir()
	archive, tree := filepath.Join(dir, "release.zip"), filepath.Join(dir, "release")
	if command(t, root, nil, testenv.Program(t, "git"), "archive", "-o", archive, layoutOne).Run() != nil {
		testenv.Missing(t, "the git history, for commit "+layoutOne)
	}
	files, err := zip.OpenReader(archive)
	check(t, err)
	defer files.Close()
	check(t, os.CopyFS(tree, files))
	check(t, os.CopyFS(filepath.Join(tree, "service"), os.DirFS("testdata/service")))

	released, rebuilt = filepath.Join(dir, "released"), filepath.Join(dir, "rebuilt")
	output(t, command(t, tree, nil, goTool, "build", "-trimpath", "-buildvcs=false", "-o", released, "./service"))
	output(t, command(t, ".", nil, goTool, "build", "-tags=pausepoints", "-buildvcs=false", "-o", rebuilt, "./testdata/service"))
	return released, rebuilt
}

// A service is one run of testdata/service.
type service struct {
	*exec.Cmd
	input io.Closer
	said  string
	path  string // of its segment
}

func startService(t *testing.T, program, how, path string, env ...string) service {
	t.Helper()
	cmd := command(t, ".", env, program, how, path)
	cmd.Stderr = os.Stderr
	input, err := cmd.StdinPipe()
	check(t, err)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	said, _ := bufio.NewReader(out).ReadString('\n') // empty if it dies
	s := service{cmd, input, said, path}
	t.Cleanup(s.kill)
	return s
}

func (s service) kill() {
	_ = s.Process.Kill() // it may have ended
	s.stop()
}

func (s service) stop() {
	s.input.Close()
	_ = s.Wait() // what it said is the verdict
	peertest.AwaitGone(s.path, s.Process.Pid)
}

func (s service) found(t *testing.T, starts int) service {
	t.Helper()
	if want := fmt.Sprintf("%d starts, %[1]d tokens\n", starts); s.said != want {
		t.Fatalf("it said %q, want %q", s.said, want)
	}
	return s
}

func (s service) refused(t *testing.T, cause string) {
	t.Helper()
	if !strings.HasPrefix(s.said, "ErrVersion") || !strings.Contains(s.said, cause) {
		t.Fatalf("it said %q, want ErrVersion and %q", s.said, cause)
	}
}

func TestRebuiltProgramStartsWhereItsReleaseLeftASegment(t *testing.T) {
	released, rebuilt := buildService(t)
	for _, how := range []string{"OpenOrCreate", "Create"} {
		for name, end := range map[string]func(service){"stopped": service.stop, "killed": service.kill} {
			t.Run(how+"/"+name, func(t *testing.T) {
				path := filepath.Join(sharedMemoryDir(t), "segment")
				old := startService(t, released, how, path).found(t, 0)
				startService(t, rebuilt, how, path).refused(t, fmt.Sprint("process ", old.Process.Pid, " "))
				end(old)
				first := startService(t, rebuilt, how, path).found(t, 1)
				end(startService(t, rebuilt, how, path).found(t, 2))
				end(first)
				startService(t, released, how, path).refused(t, "it has version")
				startService(t, rebuilt, how, path).found(t, 3)
			})
		}
	}
}

func TestUpgradeSurvivesAKillAtEveryStep(t *testing.T) {
	released, rebuilt := buildService(t)
	source, err := os.ReadFile(filepath.Join(root, "shm/upgrade.go"))
	check(t, err)
	points := regexp.MustCompile(`segment\.upgrade\.\w+`).FindAllString(string(source), -1)
	if len(points) == 0 {
		t.Fatal("found no pause point")
	}
	for i, point := range points {
		t.Run(point, func(t *testing.T) {
			path, starts := filepath.Join(sharedMemoryDir(t), "segment"), 1
			startService(t, released, "OpenOrCreate", path).found(t, 0).kill()
			victim := startService(t, rebuilt, "OpenOrCreate", path, "WAKEUP_DIE_AT="+point)
			if victim.stop(); victim.ProcessState.Exited() {
				t.Fatalf("it was not killed: %v, saying %q", victim.ProcessState, victim.said)
			}
			if i < len(points)-1 { // until the last step, the old build can still have it
				startService(t, released, "OpenOrCreate", path).found(t, 1).stop()
				starts++
			}
			startService(t, rebuilt, "OpenOrCreate", path).found(t, starts)
		})
	}
}

func sharedMemoryDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "wakeup-test-")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
