//go:build linux

package main

import (
	"bufio"
	"bytes"
	"errors"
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

	"github.com/wakeup/wakeup/shm"
)

// patience is how long a test waits for what must happen before it calls it a hang.
const patience = 30 * time.Second

// TestMain makes the test binary the server, when it is started under that name.
func TestMain(m *testing.M) {
	if roles[ownRole()] != nil || filepath.Base(string(ownRole())) == "kvserver" {
		if os.Getenv(socketVariable) != "" {
			roles[workerRole], roles[writerRole] = runSocketWorker, runSocketWriter
		}
		main()
		os.Exit(0)
	}
	m.Run()
}

// A server is a parent and its children. It is killed when the test ends.
type server struct {
	t     testing.TB
	cmd   *exec.Cmd // its Path is a link of its own to the test binary
	addr  string
	ended chan struct{} // closed once all have closed standard error, and so are gone
	grew  chan struct{} // holds a value after each write to log

	mu  sync.Mutex
	log strings.Builder
}

// launch starts a server on a free port, with a timeout too long to hide a hang.
func launch(t testing.TB, db string, args ...string) *server {
	t.Helper()
	s := &server{t: t, ended: make(chan struct{}), grew: make(chan struct{}, 1)}
	binary, err := filepath.Abs(string(ownRole()))
	must(t, err)
	program := filepath.Join(t.TempDir(), "kvserver")
	must(t, os.Symlink(binary, program))
	s.cmd = exec.CommandContext(t.Context(), program, append([]string{"-db", db, "-addr", "127.0.0.1:0", "-timeout", "1h"}, args...)...)
	s.cmd.Stderr, s.cmd.SysProcAttr = s, &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	s.cmd.Cancel = func() error { return syscall.Kill(-s.cmd.Process.Pid, syscall.SIGKILL) }
	s.cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	must(t, s.cmd.Start())
	go func() {
		_ = s.cmd.Wait() // exits checks the state
		close(s.ended)
	}()
	t.Cleanup(func() {
		s.wait()
		if segment := s.last(`segment: (\S+)\n`); segment != "" {
			_ = shm.Remove(segment) // only a server that was killed leaves it
		}
		if log := s.said(); t.Failed() || strings.Contains(log, "DATA RACE") || strings.Contains(log, "diverged") {
			t.Errorf("the server said:\n%s", log)
		}
	})
	return s
}

// start is launch for a server that must come up.
func start(t testing.TB, db string, args ...string) *server {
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

// last returns the submatch of the latest match of pattern in the log, if there is one.
func (s *server) last(pattern string) string {
	matches := regexp.MustCompile(pattern).FindAllStringSubmatch(s.said(), -1)
	if len(matches) == 0 {
		return ""
	}
	return matches[len(matches)-1][1]
}

// pid returns the process of a child's nth life.
func (s *server) pid(child string, n int) int {
	s.t.Helper()
	return number(s.t, s.await(child+` is process (\d+)\n`, n))
}

// leader returns the process of the nth writer to lead.
func (s *server) leader(n int) int {
	s.t.Helper()
	return number(s.t, s.await(`process (\d+) leads\n`, n))
}

// stop ends the server as an operator would.
func (s *server) stop() {
	s.t.Helper()
	must(s.t, s.cmd.Process.Signal(syscall.SIGTERM))
	s.exits(0)
}

func number(t testing.TB, text string) int {
	t.Helper()
	n, err := strconv.Atoi(text)
	must(t, err)
	return n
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
	in      *bufio.Reader
	closing bool // a response has said that it is the last
}

func dial(addr string) (*conn, error) {
	c, err := net.DialTimeout("tcp", addr, patience)
	if err != nil {
		return nil, err
	}
	return &conn{Conn: c, in: bufio.NewReader(c)}, nil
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
	c.closing = response.Close
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, body, err
}

// expect checks the status of the last response on c, and returns the body.
func (c *conn) expect(t testing.TB, want int) string {
	t.Helper()
	defer c.Close()
	status, body, err := c.receive()
	if err != nil || status != want {
		t.Fatalf("got %d %.100q, %v; want %d", status, bytes.TrimSpace(body), err, want)
	}
	return string(body)
}

// A caller keeps a connection for as long as the server lets it, and sends nothing twice.
type caller struct{ conn *conn }

// errNotSent marks a request that certainly did not reach the server.
var errNotSent = errors.New("not sent")

func (c *caller) call(addr, method, key string, value []byte) (status int, body []byte, err error) {
	if c.conn == nil {
		if c.conn, err = dial(addr); err != nil {
			return 0, nil, errors.Join(errNotSent, err)
		}
	}
	if err = c.conn.send(method, "/kv/"+key, value); err == nil {
		status, body, err = c.conn.receive()
	}
	if err != nil || c.conn.closing {
		c.hangUp()
	}
	return status, body, err
}

func (c *caller) hangUp() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}

// eventually waits for what must happen, and has no event to tell of it.
func eventually(t testing.TB, what string, happened func() bool) {
	t.Helper()
	for hang := time.Now().Add(patience); !happened(); time.Sleep(time.Millisecond) {
		if t.Failed() || time.Now().After(hang) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
