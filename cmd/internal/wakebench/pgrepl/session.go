//go:build linux

package pgrepl

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	// idleTimeout frees the seat of a peer that isn't streaming and says nothing.
	idleTimeout = time.Minute
	// partingTimeout bounds the last writes to a peer that may not be reading.
	partingTimeout = time.Second
	// maxNameLen is where PostgreSQL cuts an application_name.
	maxNameLen = 63
	textOID    = 25
)

// settings holds what SHOW can show.
var settings = map[string]string{
	"data_directory_mode": "0700",
	"wal_segment_size":    strconv.Itoa(SegmentSize>>20) + "MB",
}

// session is one peer's connection: the handshake, then commands.
type session struct {
	server  *Server
	conn    *net.TCPConn
	reader  *socketReader
	backend *pgproto3.Backend
	name    string
	user    string
}

func newSession(server *Server, conn *net.TCPConn) (*session, error) {
	reader, err := newSocketReader(conn)
	if err != nil {
		return nil, err
	}
	backend := pgproto3.NewBackend(reader, conn)
	backend.SetMaxBodyLen(maxStandbyMessage)
	return &session{server: server, conn: conn, reader: reader, backend: backend}, nil
}

// run returns why the session ended.
func (s *session) run(ctx context.Context) error {
	if err := s.handshake(); err != nil {
		return err
	}
	for {
		_ = s.conn.SetDeadline(time.Now().Add(idleTimeout))
		s.backend.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
		if err := s.backend.Flush(); err != nil {
			return err
		}
		s.reader.wait = true
		message, err := s.backend.Receive()
		if err != nil {
			return receiveError(err)
		}
		switch message := message.(type) {
		case *pgproto3.Query:
			if err := s.execute(ctx, message.String); err != nil {
				return err
			}
		case *pgproto3.Terminate:
			return ErrGoodbye
		default:
			return violation("unexpected %T instead of a command", message)
		}
	}
}

func (s *session) handshake() error {
	_ = s.conn.SetDeadline(time.Now().Add(idleTimeout))
	for range 3 { // libpq may ask for GSS, then for TLS, and then starts
		switch first, err := readStartup(s.reader); {
		case err == nil:
			return s.greet(first)
		case !errors.Is(err, errWantsEncryption):
			return err
		}
		if _, err := s.conn.Write([]byte{'N'}); err != nil {
			return err
		}
	}
	return violation("too many requests for encryption")
}

func (s *session) greet(first startup) error {
	name := first.parameters["application_name"]
	s.name = name[:min(len(name), maxNameLen)]
	s.user = first.parameters["user"]
	if !slices.Contains([]string{"true", "on", "yes", "1"}, strings.ToLower(first.parameters["replication"])) {
		return fmt.Errorf("%w: only physical replication is served; connect with replication=true", errors.ErrUnsupported)
	}
	if answer := first.negotiation(); answer != nil {
		s.backend.Send(answer)
	}
	s.backend.Send(&pgproto3.AuthenticationOk{})
	// pg_receivewal refuses a server newer than itself, and one older than 11
	// cannot tell it the segment size.
	s.backend.Send(&pgproto3.ParameterStatus{Name: "server_version", Value: "11.0"})
	s.backend.Send(&pgproto3.ParameterStatus{Name: "integer_datetimes", Value: "on"})
	return nil
}

func (s *session) execute(ctx context.Context, command string) error {
	words := strings.Fields(strings.ToLower(strings.TrimRight(command, "; \n")))
	switch {
	case len(words) == 1 && words[0] == "identify_system":
		s.sendRow("IDENTIFY_SYSTEM", []string{"systemid", "timeline", "xlogpos", "dbname"},
			strconv.AppendUint(nil, s.server.SystemID, 10), []byte("1"), []byte(formatPosition(s.server.Log.Flushed())), nil)
		return nil
	case len(words) == 2 && words[0] == "show" && settings[words[1]] != "":
		s.sendRow("SHOW", words[1:], []byte(settings[words[1]]))
		return nil
	case len(words) > 1 && words[0] == "start_replication":
		return s.startReplication(ctx, words[1:])
	}
	return fmt.Errorf("%w: command %.80q", errors.ErrUnsupported, command)
}

func (s *session) sendRow(tag string, columns []string, values ...[]byte) {
	fields := make([]pgproto3.FieldDescription, len(columns))
	for i, name := range columns {
		fields[i] = pgproto3.FieldDescription{Name: []byte(name), DataTypeOID: textOID, DataTypeSize: -1, TypeModifier: -1}
	}
	s.backend.Send(&pgproto3.RowDescription{Fields: fields})
	s.backend.Send(&pgproto3.DataRow{Values: values})
	s.backend.Send(&pgproto3.CommandComplete{CommandTag: []byte(tag)})
}

func (s *session) startReplication(ctx context.Context, args []string) error {
	if args[0] == "physical" {
		args = args[1:]
	}
	if len(args) == 0 || len(args) > 1 && !slices.Equal(args[1:], []string{"timeline", "1"}) {
		return fmt.Errorf("%w: only START_REPLICATION [PHYSICAL] X/X [TIMELINE 1] is served", errors.ErrUnsupported)
	}
	start, err := parsePosition(args[0])
	if err != nil {
		return err
	}
	if s.server.Requested != nil {
		s.server.Requested(start)
	}
	if end := s.server.Log.Flushed(); start > end {
		return violation("start position %s is past the end of the log, %s: the standby has followed another log",
			formatPosition(start), formatPosition(end))
	}
	if err := readLog(s.server.Log, nil, start); err != nil {
		return err
	}
	s.backend.Send(&pgproto3.CopyBothResponse{})
	if err := s.backend.Flush(); err != nil {
		return err
	}
	_ = s.conn.SetDeadline(time.Time{})

	stream := newStream(s, start)
	if err := stream.run(ctx); !errors.Is(err, ErrGoodbye) || !stream.copyDone {
		return err
	}
	s.backend.Send(&pgproto3.CopyDone{})
	s.backend.Send(&pgproto3.CommandComplete{CommandTag: []byte("START_STREAMING")})
	return nil
}

// refuse tells the peer why it is being dropped, if it still listens.
func (s *session) refuse(cause error) {
	code := codeProtocolViolation
	switch {
	case errors.Is(cause, ErrRemoved):
		code = codeUndefinedFile
	case errors.Is(cause, errors.ErrUnsupported):
		code = codeNotSupported
	}
	_ = s.conn.SetWriteDeadline(time.Now().Add(partingTimeout))
	s.backend.Send(&pgproto3.ErrorResponse{Severity: "FATAL", Code: code, Message: cause.Error()})
	_ = s.backend.Flush()
}
