package segment

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// MaxSize is the largest Config.Size.
const MaxSize = 1 << 40

// Config is documented as shm.Config.
type Config struct {
	Size  int
	Mode  fs.FileMode
	Fresh bool
}

func (c Config) validate(mayGrow bool) error {
	if c.Size < 0 || c.Size == 0 && !mayGrow || c.Size > MaxSize {
		return fmt.Errorf("size %d is outside 1 to %d bytes; only Start can do without one", c.Size, MaxSize)
	}
	if c.Mode != c.Mode.Perm() {
		return fmt.Errorf("mode %v has more than permission bits", c.Mode)
	}
	return nil
}

// Create is documented as shm.Create.
func Create(name string, cfg Config) (*Segment, error) {
	return opener{cfg: &cfg, onlyNew: true}.openName(context.Background(), name)
}

// Open is documented as shm.Open.
func Open(name string) (*Segment, error) { return opener{}.openName(context.Background(), name) }

// OpenOrCreate is documented as shm.OpenOrCreate.
func OpenOrCreate(name string, cfg Config) (*Segment, error) {
	return opener{cfg: &cfg}.openName(context.Background(), name)
}

// Start is documented as shm.Start.
func Start(ctx context.Context, name string, cfg Config, setUp func(*Segment) error) (*Segment, error) {
	if setUp == nil {
		return nil, fail("start", name, errors.New("nil setUp"))
	}
	return opener{cfg: &cfg, setUp: setUp}.openName(ctx, name)
}

// Created is documented as shm.Segment.Created.
func (s *Segment) Created() bool { return s.created }

// First is documented as shm.Segment.First.
func (s *Segment) First() bool { return s.first }

// CreateAnonymous is documented as shm.CreateAnonymous.
func CreateAnonymous(size int) (*Segment, error) {
	const name = "anonymous segment"
	if err := (Config{Size: size}).validate(false); err != nil {
		return nil, fail("create", name, err)
	}
	file, err := createAnonymous(size)
	if err != nil {
		return nil, fail("create", name, err)
	}
	seg, err := (&Segment{file: file, first: true, created: true}).attach((*Segment).finish)
	return seg, fail("create", name, err)
}

// Inherit is documented as shm.Inherit.
func Inherit(file *os.File) (*Segment, error) {
	if file == nil {
		return nil, fail("inherit", "nil file", fs.ErrInvalid)
	}
	own, err := reopen(file)
	if err != nil {
		return nil, fail("inherit", file.Name(), err)
	}
	seg, err := opener{}.enter(context.Background(), own)
	return seg, fail("inherit", file.Name(), err)
}

// File is documented as shm.Segment.File.
func (s *Segment) File() (*os.File, error) {
	if s.closed.Load() {
		return nil, ErrClosed
	}
	file, err := reopen(s.file)
	return file, fail("reopen", s.file.Name(), err)
}

const defaultDir = "/dev/shm/"

func resolve(name string) (string, error) {
	switch {
	case name == "" || name == "." || name == "..":
		return "", fmt.Errorf("%q is not a segment name", name)
	case strings.Contains(name, "/"):
		return filepath.Abs(name)
	}
	return defaultDir + name, nil
}

func fail(op, name string, err error) error {
	switch bare := strings.TrimPrefix(name, "/"); {
	case err == nil:
		return nil
	case bare != name && !strings.Contains(bare, "/") && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)):
		// As shm_open(3) would have it named.
		return fmt.Errorf("shm: %s %s: %w; a name with a slash is a path, so for %s write %q", op, name, err, defaultDir+bare, bare)
	}
	return fmt.Errorf("shm: %s %s: %w", op, name, err)
}
