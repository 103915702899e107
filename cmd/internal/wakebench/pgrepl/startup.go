//go:build linux

package pgrepl

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	// maxStartupBody is PostgreSQL's limit on what follows a packet's length.
	maxStartupBody = 10_000
	// Requests take the place of a version, with a major that none will have.
	cancelRequest = 1234<<16 | 5678
	tlsRequest    = 1234<<16 | 5679
	gssRequest    = 1234<<16 | 5680
	// optionPrefix marks a parameter that would change the protocol itself.
	optionPrefix = "_pq_."
)

// errWantsEncryption means that the peer awaits a yes or a no before it starts.
var errWantsEncryption = errors.New("the peer asks for encryption")

// A startup is a connection's first message. pgproto3 cannot read it for us: it
// refuses the minor versions that a server must negotiate, and loses the order
// of the options.
type startup struct {
	version    uint32
	parameters map[string]string
	options    []string // their names, as they were sent
}

// readStartup reads one packet, and not a byte more.
func readStartup(r io.Reader) (startup, error) {
	var length uint32
	if err := binary.Read(r, binary.BigEndian, &length); err != nil {
		return startup{}, err
	}
	if length < 8 || length-4 > maxStartupBody {
		return startup{}, violation("a startup packet cannot have %d bytes", length)
	}
	body := make([]byte, length-4)
	if _, err := io.ReadFull(r, body); err != nil {
		return startup{}, err
	}
	switch version := binary.BigEndian.Uint32(body); {
	case version == tlsRequest || version == gssRequest:
		return startup{}, errWantsEncryption
	case version == cancelRequest:
		return startup{}, violation("a request to cancel instead of a startup message")
	case version>>16 != pgproto3.ProtocolVersion30>>16:
		return startup{}, fmt.Errorf("%w: frontend protocol %d.%d: only 3.0 is served", errors.ErrUnsupported, version>>16, uint16(version))
	default:
		return parseStartup(version, string(body[4:]))
	}
}

func parseStartup(version uint32, pairs string) (startup, error) {
	s := startup{version: version, parameters: make(map[string]string)}
	for pairs != "\x00" {
		fields := strings.SplitN(pairs, "\x00", 3)
		if len(fields) < 3 || fields[0] == "" {
			return startup{}, violation("a startup packet must hold names and values, and end with a zero byte")
		}
		if name := fields[0]; strings.HasPrefix(name, optionPrefix) {
			s.options = append(s.options, name)
		} else {
			s.parameters[name] = fields[1]
		}
		pairs = fields[2]
	}
	return s, nil
}

// negotiation returns what to tell a peer that asked for more than plain 3.0,
// or nil. Despite the field's name, PostgreSQL sends the whole version.
func (s startup) negotiation() *pgproto3.NegotiateProtocolVersion {
	if s.version == pgproto3.ProtocolVersion30 && len(s.options) == 0 {
		return nil
	}
	return &pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: pgproto3.ProtocolVersion30, UnrecognizedOptions: s.options}
}
