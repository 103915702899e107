//go:build linux

package pgrepl

import (
	"bytes"
	"errors"
	"io"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
)

// memoryStore keeps the log from logStart, and counts what each step has covered.
type memoryStore struct {
	data                      []byte
	written, flushed, applied atomic.Uint64
}

func (m *memoryStore) Write(p []byte, _ uint64) error {
	m.data = append(m.data, p...)
	m.written.Add(uint64(len(p)))
	return nil
}

func (m *memoryStore) Flush() error { m.flushed.Store(m.written.Load()); return nil }
func (m *memoryStore) Apply() error { m.applied.Store(m.flushed.Load()); return nil }

func TestStandbyStoresTheLogAndClaimsNoMore(t *testing.T) {
	var store memoryStore
	addr, dropped := serve(t, func(s *Stream) (err error) {
		var r Reply
		for err = sendAll(s); err == nil && r.Apply < logEnd; {
			r, _, err = s.Next(true)
			if r.Write > logStart+store.written.Load() || r.Flush > logStart+store.flushed.Load() || r.Apply > logStart+store.applied.Load() {
				t.Errorf("%+v is ahead of the store", r)
			}
		}
		if err != nil {
			t.Error(err)
		}
		return io.EOF
	})
	standby := Standby{Addr: addr.String(), Name: "s1", Start: logStart, ReportApply: true, Store: &store}
	err := standby.Follow(t.Context())
	if err := <-dropped; !errors.Is(err, io.EOF) {
		t.Error(err)
	}
	if !bytes.Equal(store.data, testLog) {
		t.Errorf("stored %d bytes that differ from the log's %d, then: %v", len(store.data), len(testLog), err)
	}
}

func TestStandbyLearnsThatItsPositionIsRemoved(t *testing.T) {
	addr, _ := serve(t, sendAllThenRead)
	if err := (Standby{Addr: addr.String(), Start: 1}).Follow(t.Context()); !errors.Is(err, ErrRemoved) {
		t.Error(err)
	}
}

func TestStandbyRejectsAMalformedPrimary(t *testing.T) {
	for name, data := range map[string][]byte{
		"empty":     nil,
		"short":     {tagLogData, 1},
		"gap":       append(appendFields(nil, tagLogData, logStart+1, logEnd, 0), 7),
		"oversized": append(appendFields(nil, tagLogData, logStart, logEnd, 0), make([]byte, maxLogChunk+1)...),
	} {
		addr, _ := serve(t, func(s *Stream) error {
			s.session.backend.Send(&pgproto3.CopyData{Data: data})
			err := s.session.backend.Flush()
			for err == nil {
				_, _, err = s.Next(true)
			}
			return err
		})
		err := Standby{Addr: addr.String(), Start: logStart, Store: new(memoryStore)}.Follow(t.Context())
		if !errors.Is(err, ErrProtocol) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
