package cond

import (
	"testing"

	"github.com/wakeup/wakeup/internal/park"
)

func TestStrayWakeDoesNotReadyATicket(t *testing.T) {
	r := New()
	ticket, err := r.Prepare()
	if err != nil {
		t.Fatal(err)
	}
	ready := ticket.Ready()
	var wakes park.Wakes
	for index := range r.view.Core.status.All() {
		wakes.Add(r.view.Core.host, index)
	}
	wakes.Flush()
	if len(ready) != 0 {
		t.Fatal("the ticket is ready early")
	}
	r.Signal()
	if len(ready) != 1 {
		t.Fatal("the signal did not make the ticket ready")
	}
}
