//go:build linux

package main

import (
	"net/http"
	"os"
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
	for _, method := range []string{"GET", "PUT", "DELETE"} {
		s.expect(http.StatusBadRequest, method, "/kv/", "")
		s.expect(http.StatusRequestURITooLong, method, key+"k", "")
	}
	s.expect(http.StatusNotFound, "GET", "/kv/missing", "")
	s.expect(http.StatusNotFound, "DELETE", "/kv/missing", "")
	s.expect(http.StatusMethodNotAllowed, "POST", key, "")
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
		s.exits(0).await(`worker 0 ended: exit status 0\n.*writer ended: exit status 0\n`, 1)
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
	first.expect(http.StatusNoContent, "PUT", "/kv/unharmed", "")
}

func TestWriterThatCannotStartIsRetriedSlowly(t *testing.T) {
	db := filepath.Join(t.TempDir(), "kv.db")
	s := start(t, db, "-workers", "1")
	s.expect(http.StatusNoContent, "PUT", "/kv/a", "kept")

	must(t, os.Rename(db, db+".away"))
	killed := time.Now()
	must(t, syscall.Kill(s.pid("writer", 1), syscall.SIGKILL))
	s.await("writer ended: exit status 1", 1)
	waiting := s.send("GET", "/kv/a", "")
	must(t, os.Rename(db+".away", db))

	if got := waiting.expect(t, http.StatusOK); got != "kept" {
		t.Errorf("got %q", got)
	}
	if pause := time.Since(killed); pause < time.Second {
		t.Errorf("the writer was tried again within %v", pause)
	}
}
