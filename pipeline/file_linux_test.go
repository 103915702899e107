package pipeline_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/internal/observe"
	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/shm"
)

func openFile(t *testing.T, path string, cfg pipeline.Config) *pipeline.Pipeline {
	t.Helper()
	p, err := pipeline.OpenFile(path, cfg)
	settest.Check(t, err)
	t.Cleanup(func() { p.Close() })
	return p
}

func TestOpenFileNeedsNoSizesAndTakesNewLimitsBetweenRuns(t *testing.T) {
	path, ids := filepath.Join(t.TempDir(), "live"), map[pipeline.ID]bool{}
	for _, cfg := range []pipeline.Config{small, {}, small} {
		server, worker := openFile(t, path, cfg), openFile(t, path, cfg)
		if _, err := pipeline.OpenFile(path, pipeline.Config{MaxClients: 1}); !errors.Is(err, shm.ErrMismatch) || !strings.Contains(err.Error(), "same limits") {
			t.Error("other limits:", err)
		}
		served := settest.Go(func() error {
			return server.Serve(t.Context(), func(batch pipeline.Batch) error { ids[batch.ID(0)] = true; return echo(batch) })
		})
		settest.Expect(t, call(t.Context(), connect(t, worker, 0), "a", "a"))
		if f := observe.Read(worker); f.Peers.Attached != 2 || f.Waits == nil || f.Kernel == nil || !f.Pipeline.HasLeader {
			t.Errorf("the figures are %+v", f)
		}
		settest.Check(t, errors.Join(server.Close(), server.Close(), worker.With(nil).Close()))
		settest.Expect(t, served, pipeline.ErrClosed)
	}
	if len(ids) != 3 {
		t.Error("an ID came again after a restart")
	}
}

func TestOpenFileDiscardsNothingOfTheEmbedders(t *testing.T) {
	path := filepath.Join(t.TempDir(), "live")
	stored := func(update func(*uint64)) {
		seg, err := shm.OpenOrCreate(path, shm.Config{Size: 64})
		settest.Check(t, err)
		defer seg.Close()
		value, err := shm.Value[uint64](seg, "value")
		settest.Check(t, err)
		update(value)
	}
	stored(func(value *uint64) { *value = 7 })
	for range 2 {
		settest.Check(t, openFile(t, path, small).Close())
	}
	stored(func(value *uint64) {
		if *value != 7 {
			t.Error("the region holds", *value)
		}
	})

	database := filepath.Join(t.TempDir(), "database")
	settest.Check(t, os.WriteFile(database, []byte("precious"), 0o600))
	_, err := pipeline.OpenFile(database, small)
	if data, _ := os.ReadFile(database); !errors.Is(err, shm.ErrNotSegment) || string(data) != "precious" {
		t.Errorf("%v, and the file holds %q", err, data)
	}
}

func TestBadUseOfAFileChangesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "live")
	for field, cfg := range map[string]pipeline.Config{"MaxBatch": {MaxBatch: -1}, "MaxBatchBytes": {MaxBatchBytes: -1}, "Priority": {Priority: 1 << 32}} {
		if _, err := pipeline.OpenFile(path, cfg); err == nil || !strings.Contains(err.Error(), field) {
			t.Error(field, err)
		}
	}
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Error("a file was made:", err)
	}
	p := pipeline.New(small)
	if err := p.Close(); !errors.Is(err, errors.ErrUnsupported) {
		t.Error(err)
	}
	submit(t, connect(t, p, 0), 0, "a")
}
