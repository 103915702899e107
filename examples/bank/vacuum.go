//go:build linux

package main

import (
	"context"
	"time"

	"github.com/wakeup/wakeup/procarray"
)

const vacuumInterval = 10 * time.Millisecond

func (b *bank) keepVacuumed(ctx context.Context) error {
	for ; ; time.Sleep(vacuumInterval) {
		if err := b.vacuum(ctx); err != nil {
			return err
		}
	}
}

// vacuum frees the versions that no snapshot can need. Every snapshot sees a row's latest
// version below OldestXmin, so none reads an earlier one.
func (b *bank) vacuum(ctx context.Context) error {
	horizon, err := b.array.OldestXmin(ctx)
	if err != nil {
		return err
	}
	for i := range b.rows {
		r := &b.rows[i]
		_, kept := r.latest(func(id procarray.ID) bool { return id < horizon })
		for j := range r.versions {
			if id := r.versions[j].id(); id != 0 && id < kept {
				r.versions[j].creator.CompareAndSwap(uint64(id), 0) // another vacuum may have freed it, and a writer reused it
			}
		}
	}
	return nil
}

// countVersions returns how many versions are in use, over all rows.
func (s *shared) countVersions() (n int) {
	for i := range s.rows {
		for j := range s.rows[i].versions {
			if s.rows[i].versions[j].id() != 0 {
				n++
			}
		}
	}
	return n
}
