//go:build linux

package peer

// A mailbox is where a caller waits for another goroutine to bring its reply.
type mailbox struct {
	reply []byte // the caller's buffer, set before its request can be sent
	full  chan struct{}
}

func newMailbox() mailbox { return mailbox{full: make(chan struct{}, 1)} }

func (m *mailbox) deliver(reply []byte) {
	m.reply = append(m.reply, reply...)
	m.full <- struct{}{}
}

func (m *mailbox) collect() []byte {
	<-m.full
	return m.reply
}

func (m *mailbox) Surplus() bool { return len(m.full) > 0 }
