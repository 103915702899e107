//go:build linux

package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestEachBadRequestHasItsStatus(t *testing.T) {
	s := start(t, filepath.Join(t.TempDir(), "kv.db"))
	key, value := "/kv/"+strings.Repeat("k", maxKey), strings.Repeat("v", maxValue)
	s.expect(http.StatusNoContent, "PUT", key, value)
	s.expect(http.StatusRequestEntityTooLarge, "PUT", key, value+"v")
	for _, method := range []string{"GET", "PUT", "DELETE", "POST"} {
		s.expect(http.StatusBadRequest, method, "/kv/", "")
		s.expect(http.StatusRequestURITooLong, method, key+"k", "")
	}
	s.expect(http.StatusNotFound, "GET", "/kv/missing", "")
	s.expect(http.StatusNotFound, "DELETE", "/kv/missing", "")
	s.expect(http.StatusMethodNotAllowed, "PATCH", key, "")
	s.expect(http.StatusBadRequest, "POST", "/kv/n", "one")
	s.expect(http.StatusConflict, "POST", key, "")
	if got := s.expect(http.StatusOK, "GET", key, ""); got != value {
		t.Errorf("the largest value came back as %d bytes", len(got))
	}
	if got := s.expect(http.StatusOK, "GET", "/metrics", ""); !strings.Contains(got, `source="requests"`) {
		t.Errorf("the pipeline is not among the metrics:\n%s", got)
	}
}

func TestStopIsCleanAndKeepsTheData(t *testing.T) {
	for key, stop := range map[string]func(pid int) error{
		"/kv/SIGTERM": func(pid int) error { return syscall.Kill(pid, syscall.SIGTERM) },
		"/kv/Ctrl-C":  func(pid int) error { return syscall.Kill(-pid, syscall.SIGINT) },
	} {
		db := filepath.Join(t.TempDir(), "kv.db")
		s := start(t, db, "-workers", "1")
		s.expect(http.StatusNoContent, "PUT", key, "kept")
		must(t, stop(s.cmd.Process.Pid))
		s.exits(0).await(`worker 0 ended: exit status 0\n(?s:.*)writer . ended: exit status 0\n`, 1)
		s.await(`writer . ended: exit status 0\n`, 2)
		if _, err := os.Stat(s.await(`segment: (\S+)\n`, 1)); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("the segment outlived its server: %v", err)
		}
		if got := start(t, db, "-workers", "1").expect(http.StatusOK, "GET", key, ""); got != "kept" {
			t.Errorf("%s is %q after a restart", key, got)
		}
	}
}

func TestBadStartNamesItsCause(t *testing.T) {
	dir := t.TempDir()
	db, other, text := filepath.Join(dir, "kv.db"), filepath.Join(dir, "other.db"), filepath.Join(dir, "text")
	must(t, os.WriteFile(text, []byte("not a database"), 0o600))
	first := start(t, db)
	launch(t, db).exits(1).await("another server is using it", 1)
	launch(t, other, "-addr", first.addr).exits(1).await("address already in use", 1)
	launch(t, text).exits(1).await("invalid database", 1)
	launch(t, filepath.Join(dir, "missing", "kv.db")).exits(1).await("no such file", 1)
	launch(t, other, "-workers", "0").exits(2).await("-workers must be", 1)
	launch(t, other, "-timeout", "0").exits(2).await("-timeout must be", 1)
	launch(t, other, "-port").exits(2).await("not defined: -port", 1)
	launch(t, other, "stray").exits(2).await("unexpected argument", 1)
	launch(t, other, "-raft", "127.0.0.1:1").exits(2).await("-raft must be one of", 1)
	launch(t, other, "-raft-peers", "127.0.0.1:1").exits(2).await("-raft must be one of", 1)
	launch(t, other, "-raft", "a", "-raft-peers", "a").exits(2).await("not a host and a port", 1)
	launch(t, other, "-raft-peers", "127.0.0.1:1,127.0.0.1:1").exits(2).await("twice", 1)
	launch(t, other, "-raft-timeout", "0").exits(2).await("-raft-timeout must be", 1)
	launch(t, other, "-raft-snapshot", "0").exits(2).await("-raft-snapshot must be", 1)
	launch(t, other, "-raft", first.addr, "-raft-peers", first.addr).exits(1).await("address already in use", 1)
	first.expect(http.StatusNoContent, "PUT", "/kv/unharmed", "")
}

func TestWriterThatCannotStartIsRetriedSlowly(t *testing.T) {
	db := filepath.Join(t.TempDir(), "kv.db")
	s := start(t, db, "-workers", "1")
	s.expect(http.StatusNoContent, "PUT", "/kv/a", "kept")

	must(t, os.Rename(db, db+".away"))
	killed := time.Now()
	must(t, syscall.Kill(s.leader(1), syscall.SIGKILL))
	s.await("writer . ended: exit status 1", 3) // so one of the two has been tried again
	s.expect(http.StatusServiceUnavailable, "GET", "/health", "")
	waiting := s.send("GET", "/kv/a", "")
	must(t, os.Rename(db+".away", db))

	if got := waiting.expect(t, http.StatusOK); got != "kept" {
		t.Errorf("got %q", got)
	}
	if pause := time.Since(killed); pause < time.Second {
		t.Errorf("the writer was tried again within %v", pause)
	}
	s.expect(http.StatusOK, "GET", "/health", "")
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

func TestIdleConnectionDoesNotHoldUpAStop(t *testing.T) {
	s := start(t, filepath.Join(t.TempDir(), "kv.db"), "-workers", "1", "-timeout", "5s")
	idle := s.send("GET", "/kv/", "")
	defer idle.Close()
	_, _, err := idle.receive()
	must(t, err)
	s.stop()
	s.await("worker 0 ended: exit status 0", 1)
}

// oldValues are all that release 516ca0e left in the stored database. It also deleted "gone".
var oldValues = map[string]string{"hello": "world", "a/b c": "\x00\xff", "empty": "", "count": "41", "large": strings.Repeat("v", 20000)}

func oldDatabase(t *testing.T) (path string) {
	packed, err := os.ReadFile("testdata/516ca0e.db.gz")
	must(t, err)
	in, err := gzip.NewReader(bytes.NewReader(packed))
	must(t, err)
	data, err := io.ReadAll(in)
	must(t, err)
	path = filepath.Join(t.TempDir(), "kv.db")
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

func (s *server) expectOldValues() {
	s.t.Helper()
	for key, want := range oldValues {
		if got := s.expect(http.StatusOK, "GET", "/kv/"+url.PathEscape(key), ""); got != want {
			s.t.Errorf("%s is %.40q, want %.40q", key, got, want)
		}
	}
	s.expect(http.StatusNotFound, "GET", "/kv/gone", "")
}

func TestDatabaseOfAnEarlierReleaseOpensWhole(t *testing.T) {
	s := start(t, oldDatabase(t), "-workers", "1")
	s.expectOldValues()
	if got := s.expect(http.StatusOK, "POST", "/kv/count", ""); got != "42" {
		t.Errorf("41 and 1 make %q", got)
	}
}
