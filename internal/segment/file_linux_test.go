package segment

import (
	"testing"
	"time"
)

// The mapping's description sends an event too, but another process can keep that one open.
func TestAnonymousSegmentsFirstDescriptionSendsAnEvent(t *testing.T) {
	file, err := createAnonymous(4096)
	if err != nil {
		t.Fatal(err)
	}
	peer, err := reopen(file)
	if err != nil {
		t.Fatal(err)
	}
	defer peer.Close()
	events, err := watchCloses(peer)
	if err != nil {
		t.Fatal(err)
	}
	defer events.close()
	file.Close()
	if err := events.wait(time.Now().Add(10 * time.Second)); err != nil {
		t.Error(err)
	}
}
