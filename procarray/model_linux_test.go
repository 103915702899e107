package procarray_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/wakeup/wakeup/procarray"
)

// A model is the array with no concurrency and no reuse.
type model struct {
	next, xmax procarray.ID
	ids, xmins [8]procarray.ID // by member; 0 for none
}

// oldest returns the least of xmax and those of ids that are not 0.
func (m model) oldest(ids []procarray.ID) procarray.ID {
	oldest := m.xmax
	for _, id := range ids {
		if id != 0 {
			oldest = min(oldest, id)
		}
	}
	return oldest
}

func (m model) running(id procarray.ID) bool { return id != 0 && slices.Contains(m.ids[:], id) }

// step reports whether e can happen in m, and gives the state after it.
func (m model) step(e event) (bool, model) {
	own := &m.ids[e.Member]
	switch e.Step {
	case assign:
		if *own == 0 {
			*own = m.next
			m.next++
		}
		return e.ID == *own, m
	case commits, aborts:
		m.xmax = max(m.xmax, *own+1)
		*own, m.xmins[e.Member] = 0, 0
	case asks:
		return e.Running == m.running(e.ID), m
	case horizon:
		// It may lag, having read an xmin that a commit with no ID has since dropped.
		return e.Xmin <= min(m.oldest(m.ids[:]), m.oldest(m.xmins[:])), m
	case snapshot:
		if m.xmins[e.Member] == 0 {
			m.xmins[e.Member] = e.Xmin
		}
		var list []procarray.ID
		visible := make([]bool, m.xmax+1)
		for id := procarray.ID(1); id < m.xmax; id++ {
			if visible[id] = !m.running(id); !visible[id] && id != *own {
				list = append(list, id)
			}
		}
		return e.Xmax == m.xmax && e.Xmin == m.oldest(m.ids[:]) && slices.Equal(e.List, list) && slices.Equal(e.Visible, visible), m
	}
	return true, m
}

// checkHistory judges what members did with an idle array whose next ID was first.
func checkHistory(first procarray.ID, history []event) error {
	var operations []porcupine.Operation
	for _, e := range history {
		operations = append(operations, porcupine.Operation{ClientId: e.Member, Input: e, Call: e.Call, Return: e.Return})
	}
	var err error
	if !porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return model{next: first, xmax: first} },
		Step: func(state, input, _ any) (bool, any) { return state.(model).step(input.(event)) },
	}, operations) {
		err = errors.New("no order of the steps agrees with the model")
	}
	return errors.Join(err, checkCommitOrder(history))
}

func (e event) sees(id procarray.ID) bool { return id < e.Xmax && e.Visible[id] }

// checkCommitOrder states the guarantees directly, without the model.
func checkCommitOrder(history []event) error {
	var snapshots, ends []event
	lastSnapshot := map[int]int64{}        // by member: when its open transaction last began one
	snapshotOf := map[procarray.ID]int64{} // the same, for transactions that have ended
	for _, e := range history {
		switch e.Step {
		case snapshot:
			snapshots, lastSnapshot[e.Member] = append(snapshots, e), e.Call
		case commits, aborts:
			if e.ID != 0 {
				ends, snapshotOf[e.ID] = append(ends, e), lastSnapshot[e.Member]
			}
			lastSnapshot[e.Member] = 0
		}
	}
	for _, snap := range snapshots {
		for _, end := range ends {
			if !snap.sees(end.ID) {
				continue
			}
			if snap.Return < end.Call {
				return fmt.Errorf("a snapshot saw %d as ended while it ran", end.ID)
			}
			for _, earlier := range ends {
				if earlier.Return < snapshotOf[end.ID] && !snap.sees(earlier.ID) {
					return fmt.Errorf("a snapshot saw %d but not %d, which ended before that one's snapshot", end.ID, earlier.ID)
				}
			}
		}
	}
	return nil
}

func TestCheckerRejectsARunningIDSeenAsEnded(t *testing.T) {
	history := []event{
		{Step: assign, Call: 1, Return: 2, ID: 1},
		{Step: snapshot, Member: 1, Call: 3, Return: 4, Xmin: 2, Xmax: 2, Visible: []bool{false, true, false}},
		{Step: commits, Call: 5, Return: 6, ID: 1},
	}
	if checkHistory(1, history[:2]) == nil || checkCommitOrder(history) == nil {
		t.Fatal("a wrong history passed")
	}
}
