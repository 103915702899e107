package project

import (
	"archive/zip"
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/testenv"
)

// releases has the commit of each segment layout that has been released.
var releases = [...]string{1: "ad43b395dc6f28bd21e7cdfaa071688b8f81dcbc", 2: "516ca0e7b2aba06d8fc238888311bdc2d509ba52"}

// builds are those of testdata/service.
type builds struct {
	released [len(releases)]string
	present  string
	next     string // as if every family but the semaphore had a new version
}

func buildService(t *testing.T) (b builds) {
	testenv.Slow(t)
	if testing.Short() {
		t.Skip("slow: builds four programs")
	}
	goTool, dir := testenv.Program(t, "go"), t.TempDir()
	for layout := 1; layout < len(releases); layout++ {
		tree := filepath.Join(dir, releases[layout])
		if command(t, root, nil, testenv.Program(t, "git"), "archive", "-o", tree+".zip", releases[layout]).Run() != nil {
			testenv.Missing(t, "the git history, for commit "+releases[layout])
		}
		files, err := zip.OpenReader(tree + ".zip")
		check(t, err)
		check(t, errors.Join(os.CopyFS(tree, files), files.Close(), os.CopyFS(filepath.Join(tree, "service"), os.DirFS("testdata/service"))))
		b.released[layout] = tree + ".exe"
		output(t, command(t, tree, nil, goTool, "build", fmt.Sprint("-tags=layout", layout), "-trimpath", "-buildvcs=false", "-o", b.released[layout], "./service"))
	}

	kinds, err := filepath.Abs(filepath.Join(root, "internal/kind/kind.go"))
	check(t, err)
	source, err := os.ReadFile(kinds)
	check(t, err)
	raised := regexp.MustCompile(`(?m)^(\t(?:Set|[^S]\w+): .* version: )`).ReplaceAll(source, []byte("${1}100+"))
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {kinds: dir + "/kind.go"}})
	check(t, errors.Join(err, os.WriteFile(dir+"/kind.go", raised, 0o600), os.WriteFile(dir+"/overlay.json", overlay, 0o600)))
	b.present, b.next = dir+"/present", dir+"/next"
	output(t, command(t, ".", nil, goTool, "build", "-tags=pausepoints", "-buildvcs=false", "-o", b.present, "./testdata/service"))
	output(t, command(t, ".", nil, goTool, "build", "-tags=pausepoints", "-buildvcs=false", "-overlay", dir+"/overlay.json", "-o", b.next, "./testdata/service"))
	return b
}

// An upgrade is the builds that have had a segment, oldest first.
type upgrade struct {
	earlier  []string
	from, to string
}

func (b builds) upgrades() map[string]upgrade {
	return map[string]upgrade{
		"from layout 1":                   {nil, b.released[1], b.present},
		"from layout 2":                   {nil, b.released[2], b.present},
		"from layout 2, which was once 1": {b.released[1:2], b.released[2], b.present},
		"of every primitive":              {nil, b.present, b.next},
	}
}

// begin returns a service of the build that is to be replaced, and how many starts it has made.
func (u upgrade) begin(t *testing.T, how string, env ...string) (old service, starts int) {
	path := filepath.Join(sharedMemoryDir(t), "segment")
	for i, program := range u.earlier {
		startService(t, program, how, path).found(t, i).kill()
	}
	return startService(t, u.from, how, path, env...).found(t, len(u.earlier)), len(u.earlier) + 1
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
}

func (s service) found(t *testing.T, starts int) service {
	t.Helper()
	if want := fmt.Sprintf("%d starts, %[1]d tokens, ", starts); !strings.HasPrefix(s.said, want) {
		t.Fatalf("it said %q, want %q", s.said, want)
	}
	return s
}

// succeeded checks what a service that has replaced old's primitives got from them.
func (s service) succeeded(t *testing.T, old service, wantRepairs int) service {
	t.Helper()
	var last, id, repairs int
	_, err := fmt.Sscanf(old.said, "%d starts, %d tokens, ID %d", new(int), new(int), &last)
	check(t, err)
	_, err = fmt.Sscanf(s.said, "%d starts, %d tokens, ID %d, %d repairs", new(int), new(int), &id, &repairs)
	if check(t, err); id <= last || repairs != wantRepairs {
		t.Fatalf("it said %q after %q; want a later ID, and %d repairs", s.said, old.said, wantRepairs)
	}
	return s
}

func (s service) refused(t *testing.T, cause string) {
	t.Helper()
	if !strings.HasPrefix(s.said, "ErrVersion") || !strings.Contains(s.said, cause) {
		t.Fatalf("it said %q, want ErrVersion and %q", s.said, cause)
	}
	s.stop() // it may be attached until it has gone, and would keep the next start from upgrading
}

func TestRebuiltProgramStartsWhereItsReleaseLeftASegment(t *testing.T) {
	b := buildService(t)
	for name, u := range b.upgrades() {
		for how, end := range map[string]func(service){"OpenOrCreate": service.kill, "Create": service.stop} {
			t.Run(name+"/"+how, func(t *testing.T) {
				var hold []string
				repairs := 0
				if how == "OpenOrCreate" {
					hold, repairs = []string{"WAKEUP_HOLD=1"}, 2
				}
				if u.from == b.released[1] {
					repairs /= 2 // it had no lock
				}
				old, starts := u.begin(t, how, hold...)
				startService(t, u.to, how, old.path).refused(t, fmt.Sprint("process ", old.Process.Pid, " "))
				end(old)
				first := startService(t, u.to, how, old.path).found(t, starts).succeeded(t, old, repairs)
				end(startService(t, u.to, how, old.path).found(t, starts+1))
				end(first)
				if u.to == b.present {
					startService(t, u.from, how, old.path).refused(t, "it has version")
				}
				startService(t, u.to, how, old.path).found(t, starts+2)
				wantRoomReused(t, u.to, old.path, how == "Create" || u.earlier != nil)
			})
		}
	}
}

// The second release added its primitives to the first one's, and had labels for only 1,024 regions.
func TestUpgradeFindsThePrimitivesThatHadNoLabel(t *testing.T) {
	const crowd = "WAKEUP_CROWD=1000"
	b, path := buildService(t), filepath.Join(sharedMemoryDir(t), "segment")
	startService(t, b.released[1], "OpenOrCreate", path, crowd).found(t, 0).kill()
	startService(t, b.released[2], "OpenOrCreate", path, crowd).found(t, 1).kill()
	old := startService(t, b.released[2], "OpenOrCreate", path, crowd, "WAKEUP_HOLD=1").found(t, 2)
	old.kill()
	startService(t, b.present, "OpenOrCreate", path, crowd).found(t, 3).succeeded(t, old, 2)
}

// wantRoomReused compares a segment with a new one. An opener that gives no size gets half as much again,
// and the second release added to its room too.
func wantRoomReused(t *testing.T, program, path string, withSlack bool) {
	t.Helper()
	startService(t, program, "OpenOrCreate", path+".new").found(t, 0)
	upgraded, err := os.Stat(path)
	check(t, err)
	made, err := os.Stat(path + ".new")
	check(t, err)
	if t.Logf("%d bytes, and %d if it is new", upgraded.Size(), made.Size()); !withSlack && upgraded.Size() > made.Size()+4096 {
		t.Error("it has grown")
	}
}

func TestUpgradeSurvivesAKillAtEveryStep(t *testing.T) {
	b := buildService(t)
	source, err := os.ReadFile(filepath.Join(root, "internal/segment/upgrade.go"))
	check(t, err)
	points := regexp.MustCompile(`segment\.upgrade\.\w+`).FindAllString(string(source), -1)
	for name, u := range b.upgrades() {
		for i, point := range points {
			t.Run(name+"/"+point, func(t *testing.T) {
				old, starts := u.begin(t, "OpenOrCreate")
				old.kill()
				dies := func(nth int) bool {
					victim := startService(t, u.to, "OpenOrCreate", old.path, "WAKEUP_DIE_AT="+point, fmt.Sprint("WAKEUP_DIE_AFTER=", nth))
					if victim.stop(); victim.ProcessState.Exited() {
						victim.found(t, starts)
						starts++
					}
					return !victim.ProcessState.Exited()
				}
				if !dies(0) {
					t.Fatal("it was not killed")
				}
				if i < slices.Index(points, "segment.upgrade.committed") { // the old build can still have it
					startService(t, u.from, "OpenOrCreate", old.path).found(t, starts).stop()
					starts++
				}
				for kills := 0; dies(1); kills++ { // at each later arrival, since the move goes on where it was cut short
					if kills == 200 {
						t.Fatal("the upgrade gets no further")
					}
				}
				startService(t, u.to, "OpenOrCreate", old.path).found(t, starts)
			})
		}
	}
}

func sharedMemoryDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "wakeup-test-")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
