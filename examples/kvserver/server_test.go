//go:build linux

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// patience is how long a test waits for what must happen before it calls it a hang.
const patience = 30 * time.Second

const parentRole role = "kvserver"

func TestMain(m *testing.M) {
	if _, child := children[ownRole()]; child || ownRole() == parentRole {
		main()
		os.Exit(0)
	}
	m.Run()
}

// A server is a parent and its children. It is killed when the test ends.
type server struct {
	t     *testing.T
	cmd   *exec.Cmd
	addr  string
	ended chan struct{} // closed once all have closed standard error, and so are gone
	grew  chan struct{} // holds a value after each write to log

	mu  sync.Mutex
	log strings.Builder
}

// launch starts a server on a free port, with a timeout too long to hide a hang.
func launch(t *testing.T, db string, args ...string) *server {
	t.Helper()
	s := &server{t: t, ended: make(chan struct{}), grew: make(chan struct{}, 1)}
	s.cmd = command(t.Context(), parentRole, append([]string{"-db", db, "-addr", "127.0.0.1:0", "-timeout", "1h"}, args...)...)
	s.cmd.Stderr, s.cmd.SysProcAttr.Setpgid = s, true
	s.cmd.Cancel = func() error { return syscall.Kill(-s.cmd.Process.Pid, syscall.SIGKILL) }
	s.cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	must(t, s.cmd.Start())
	go func() {
		_ = s.cmd.Wait() // exits checks the state
		close(s.ended)
	}()
	t.Cleanup(func() {
		s.wait()
		if log := s.said(); t.Failed() || strings.Contains(log, "DATA RACE") {
			t.Errorf("the server said:\n%s", log)
		}
	})
	return s
}

// start is launch for a server that must come up.
func start(t *testing.T, db string, args ...string) *server {
	t.Helper()
	s := launch(t, db, args...)
	s.addr = s.await(`at http://(\S+)\n`, 1)
	return s
}

func (s *server) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case s.grew <- struct{}{}:
	default:
	}
	return s.log.Write(p)
}

func (s *server) said() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

// await waits for the nth match of pattern in the log, and returns its last submatch.
func (s *server) await(pattern string, n int) string {
	s.t.Helper()
	re, hang := regexp.MustCompile(pattern), time.After(patience)
	for {
		if matches := re.FindAllStringSubmatch(s.said(), n); len(matches) == n {
			return matches[n-1][re.NumSubexp()]
		}
		select {
		case <-s.grew:
		case <-hang:
			s.t.Fatalf("match %d of %q never came", n, pattern)
		}
	}
}

// pid returns the process of a child's nth life.
func (s *server) pid(child string, n int) int {
	s.t.Helper()
	pid, err := strconv.Atoi(s.await(child+` is process (\d+)\n`, n))
	must(s.t, err)
	return pid
}

func (s *server) wait() {
	s.t.Helper()
	select {
	case <-s.ended:
	case <-time.After(patience):
		_ = s.cmd.Cancel()
		s.t.Fatalf("a process of the server lives on:\n%s", s.said())
	}
}

// exits waits for every process, and checks the parent's status: -1 for a signal.
func (s *server) exits(status int) *server {
	s.t.Helper()
	if s.wait(); s.cmd.ProcessState.ExitCode() != status {
		s.t.Fatalf("%v, want status %d", s.cmd.ProcessState, status)
	}
	return s
}

// expect makes one request, checks its status, and returns the body.
func (s *server) expect(status int, method, path, body string) string {
	s.t.Helper()
	c := s.send(method, path, body)
	return c.expect(s.t, status)
}

func (s *server) send(method, path, body string) *conn {
	s.t.Helper()
	c, err := dial(s.addr)
	must(s.t, err)
	must(s.t, c.send(method, path, []byte(body)))
	return c
}

// A conn speaks HTTP without http.Client, which would retry unasked.
type conn struct {
	net.Conn
	in *bufio.Reader
}

func dial(addr string) (*conn, error) {
	c, err := net.DialTimeout("tcp", addr, patience)
	if err != nil {
		return nil, err
	}
	return &conn{c, bufio.NewReader(c)}, nil
}

func (c *conn) send(method, path string, body []byte) error {
	if err := c.SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	message := net.Buffers{fmt.Appendf(nil, "%s %s HTTP/1.1\r\nHost: kv\r\nContent-Length: %d\r\n\r\n", method, path, len(body)), body}
	_, err := message.WriteTo(c.Conn)
	return err
}

func (c *conn) receive() (status int, body []byte, err error) {
	response, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, body, err
}

// expect checks the status of the last response on c, and returns the body.
func (c *conn) expect(t *testing.T, want int) string {
	t.Helper()
	defer c.Close()
	status, body, err := c.receive()
	if err != nil || status != want {
		t.Fatalf("got %d %.100q, %v; want %d", status, bytes.TrimSpace(body), err, want)
	}
	return string(body)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWriterThatCannotRemapItsFileIsReplaced(t *testing.T) {
	s := start(t, filepath.Join(t.TempDir(), "kv.db"))
	value := strings.Repeat("v", maxValue)
	s.expect(http.StatusNoContent, "PUT", "/kv/first", "one")
	writer := s.pid("writer", 1)
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", writer))
	must(t, err)
	var pages uint64
	_, err = fmt.Sscan(string(statm), &pages)
	must(t, err)
	limit := pages*uint64(os.Getpagesize()) + 1<<20 // too little for the next mapping
	must(t, unix.Prlimit(writer, unix.RLIMIT_AS, &unix.Rlimit{Cur: limit, Max: limit}, nil))
	s.expect(http.StatusInternalServerError, "PUT", "/kv/large", value)
	s.await(`writer: .*mapped\n`, 1)
	s.expect(http.StatusNoContent, "PUT", "/kv/large", value)
	if got := s.expect(http.StatusOK, "GET", "/kv/first", ""); got != "one" {
		t.Errorf("got %q", got)
	}
}

func TestFilesDirectoryIsSynced(t *testing.T) {
	strace, err := exec.LookPath("strace")
	if err != nil && os.Getenv("WAKEUP_TEST_STRICT") == "" {
		t.Skip("needs strace")
	}
	must(t, err)
	dir, program := t.TempDir(), t.TempDir()+"/kvserver"
	must(t, exec.Command("go", "build", "-buildvcs=false", "-o", program, ".").Run())
	must(t, os.WriteFile(dir+"/kv.db", []byte("no database"), 0o600)) // so it ends once it has claimed the file
	trace, err := exec.Command(strace, "-f", "-y", "-e", "trace=fsync", program, "-db", dir+"/kv.db", "-addr", "127.0.0.1:0").CombinedOutput()
	if !strings.Contains(string(trace), dir+">") {
		t.Errorf("%v:\n%s", err, trace)
	}
}
