package primitive

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"
	"testing"

	"github.com/wakeup/wakeup/shm"
)

func TestRecordKeepsCodeErrnoAndBoundedText(t *testing.T) {
	for name, c := range map[string]struct {
		err  error
		want shm.PeerError
	}{
		"text":           {errors.New("no"), shm.PeerError{Text: "no"}},
		"errno":          {fmt.Errorf("sync: %w", syscall.EIO), shm.PeerError{Errno: syscall.EIO, Text: "sync: " + syscall.EIO.Error()}},
		"code":           {fmt.Errorf("log: %w", &shm.PeerError{Code: -7, Text: "full"}), shm.PeerError{Code: -7, Text: "log: full"}},
		"long":           {errors.New(strings.Repeat("x", 70000)), shm.PeerError{Text: strings.Repeat("x", 118)}},
		"torn character": {errors.New(strings.Repeat("€", 40)), shm.PeerError{Text: strings.Repeat("€", 39)}},
		"nil PeerError":  {(*shm.PeerError)(nil), shm.PeerError{Text: "<nil>"}},
		"nil wrapper":    {(*fs.PathError)(nil), shm.PeerError{Text: "<nil>"}},
	} {
		record := KnownErrors{}.Encode(c.err)
		if got, ok := errors.AsType[*shm.PeerError](KnownErrors{}.Decode(&record)); !ok || *got != c.want {
			t.Errorf("%s: got %#v, want %#v", name, got, c.want)
		}
	}
}

func TestDamagedLengthsAreBounded(t *testing.T) {
	for matches, want := range map[byte]int{0: 118, 255: 2} {
		record := ErrorRecord{lengthAt: 255, matchesAt: matches}
		if n := len(KnownErrors{}.Decode(&record).Error()); n != want {
			t.Errorf("with %d matches the text has %d bytes, want %d", matches, n, want)
		}
	}
}

func know(t *testing.T, errs ...error) KnownErrors {
	t.Helper()
	k, err := KnowErrors(errs)
	if err != nil {
		t.Fatal(err)
	}
	return k
}

func TestKnownErrorsKeepTheirIdentityInAnyOrder(t *testing.T) {
	full, gone, other := errors.New("full"), errors.New("gone"), errors.New("other")
	// The receiver is another process: it has its own values, and lists one fewer.
	itsFull, itsOther := errors.New("full"), errors.New("other")
	sent := fmt.Errorf("%s: %w, %w, %w", strings.Repeat("x", 200), full, gone, syscall.ENOENT)
	record := know(t, full, gone, other).Encode(sent)
	got := know(t, itsOther, itsFull).Decode(&record)
	if !errors.Is(got, itsFull) || errors.Is(got, itsOther) || !errors.Is(got, fs.ErrNotExist) {
		t.Errorf("got %#v", got)
	}
	if peer, ok := errors.AsType[*shm.PeerError](got); !ok || peer.Text != strings.Repeat("x", 110) || got.Error() != peer.Text {
		t.Errorf("its PeerError is %#v", peer)
	}
}

func TestOnlyTheFirstFourMatchesAreKept(t *testing.T) {
	var errs []error
	for i := range 6 {
		errs = append(errs, fmt.Errorf("error %d", i))
	}
	k := know(t, errs...)
	record := k.Encode(errors.Join(errs...))
	for i, err := range errs {
		if got := errors.Is(k.Decode(&record), err); got != (i < 4) {
			t.Errorf("matches %q: %t", err, got)
		}
	}
}

func TestErrorsThatLookAlikeAreRefused(t *testing.T) {
	for want, errs := range map[string][]error{
		"Errors[1] is nil":        {fs.ErrExist, nil},
		"Errors[0] and Errors[2]": {errors.New("same"), fs.ErrExist, errors.New("same")},
	} {
		if _, err := KnowErrors(errs); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCodeAloneIdentifiesAPeerError(t *testing.T) {
	full, plain := &shm.PeerError{Code: 7, Text: "full"}, &shm.PeerError{Text: "plain"}
	record := KnownErrors{}.Encode(fmt.Errorf("log: %w", full))
	if got := (KnownErrors{}).Decode(&record); !errors.Is(got, full) || errors.Is(got, &shm.PeerError{Code: 8, Text: "full"}) || errors.Is(got, plain) {
		t.Errorf("got %#v", got)
	}
	if record = (KnownErrors{}).Encode(errors.New("plain")); errors.Is(KnownErrors{}.Decode(&record), plain) {
		t.Error("two errors with no code match")
	}
}
