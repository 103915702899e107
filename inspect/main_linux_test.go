package inspect_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wakeup/wakeup/cond"
	"github.com/wakeup/wakeup/group"
	"github.com/wakeup/wakeup/inspect"
	"github.com/wakeup/wakeup/internal/testing/peertest"
	"github.com/wakeup/wakeup/lock"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/procarray"
	"github.com/wakeup/wakeup/sema"
	"github.com/wakeup/wakeup/shm"
	"github.com/wakeup/wakeup/syncrep"
)

func TestMain(m *testing.M) {
	peertest.Main()
	check(flag.Set("test.parallel", "8")) // most of a test's time is spent getting older
	os.Exit(m.Run())
}

var ctx = context.Background()

// must is for calls that only set a test up.
func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

const (
	slots = 128
	room  = 4 << 20
)

var limits = pipeline.Config{MaxClients: 3, MaxInFlight: 32, MaxRequest: 16, MaxReply: 16}

// A service has one of everything.
type service struct {
	set      *sema.Set
	tokens   *sema.Semaphore
	memory   *sema.Weighted
	index    *lock.RWMutex
	commits  *group.Group[[3]int64]
	requests *pipeline.Pipeline
	changed  *cond.Registry
	array    *procarray.Array
	applied  *syncrep.Queue
	visible  *syncrep.Watermark
	primary  *syncrep.Primary

	hang func() // what a batch does
}

func open(seg *shm.Segment, slots int) *service {
	s := openOn(must(sema.OpenSet(seg, "slots", sema.SetConfig{Slots: slots})))
	s.tokens = must(sema.OpenSemaphore(seg, "tokens"))
	return s
}

func openOn(set *sema.Set) *service {
	s := &service{set: set, tokens: new(sema.Semaphore), hang: func() {}}
	s.memory = must(sema.OpenWeighted(set, "memory", 3))
	s.index = must(lock.Open(set, "index", lock.Config{}))
	s.commits = must(group.Open(set, "commits", group.Config[[3]int64]{Run: func([][3]int64) error { s.hang(); return nil }}))
	s.requests = must(pipeline.Open(set, "requests", limits))
	s.changed = must(cond.Open(set, "changed"))
	s.array = must(procarray.Open(set, "array", procarray.Config{FirstID: 100, Resolve: func(context.Context, procarray.ID) error { return nil }}))
	s.applied = must(syncrep.OpenQueue(set, "applied"))
	s.visible = must(syncrep.OpenWatermark(set, "visible", syncrep.WatermarkConfig{}))
	s.primary = must(syncrep.OpenPrimary(ctx, set, "primary", must(syncrep.ParseStandbyNames("ANY 2 (a, b, c)"))))
	return s
}

// waits has, for each primitive, a call that waits if the primitive is stuck.
func (s *service) waits() map[string]func(context.Context) error {
	connect := sync.OnceValue(func() *pipeline.Client { return must(s.requests.Connect(pipeline.ClientConfig{})) })
	return map[string]func(context.Context) error{
		"tokens":   s.tokens.Wait,
		"memory":   func(ctx context.Context) error { return s.memory.Acquire(ctx, 1) },
		"index":    s.index.Lock,
		"commits":  func(ctx context.Context) error { return s.commits.Submit(ctx, [3]int64{}) },
		"requests": func(ctx context.Context) error { _, err := connect().Call(ctx, nil, nil); return err },
		"changed":  func(ctx context.Context) error { return s.changed.Wait(ctx, func() bool { return false }) },
		"applied":  func(ctx context.Context) error { return s.applied.Wait(ctx, 9) },
		"visible":  func(ctx context.Context) error { return s.visible.Wait(ctx, 9) },
		"primary":  func(ctx context.Context) error { return s.primary.Wait(ctx, syncrep.Flush, 9) },
	}
}

// stick leaves something stuck until ctx ends, and returns once it is.
func (s *service) stick(ctx context.Context, how string) {
	stuck := make(chan struct{})
	hang := sync.OnceFunc(func() { close(stuck); <-ctx.Done() })
	switch how, name, _ := strings.Cut(how, "="); how {
	case "batch":
		s.hang = hang
		go func() { _ = s.commits.Submit(ctx, [3]int64{}) }()
		<-stuck
	case "serve":
		go func() { _ = s.requests.Serve(ctx, func(pipeline.Batch) error { hang(); return nil }) }()
	case "lead":
		go func() { _ = s.requests.Lead(ctx, func(*pipeline.Leader) error { hang(); return nil }) }()
		<-stuck
	case "lock":
		check(s.index.Lock(ctx))
	case "rlock":
		check(s.index.RLock(ctx))
	case "permits":
		check(s.memory.Acquire(ctx, must(strconv.ParseInt(name, 10, 64))))
	case "transaction":
		must(must(s.array.Join(ctx)).ID(ctx))
	case "begin":
		check(errors.Join(s.visible.Begin(ctx, 5), s.visible.Begin(ctx, 6), s.visible.Done(6)))
	case "standby":
		standby := must(s.primary.Connect(ctx, name))
		standby.CaughtUp()
		check(standby.Report(ctx, syncrep.Reply{Write: 7, Flush: 5, Apply: 3}))
	default: // so many waiters on the primitive of that name
		wait := s.waits()[how]
		for range must(strconv.Atoi(name)) {
			go func() { _ = wait(ctx) }()
		}
	}
}

var sticker = peertest.Register("stick", func(seg *shm.Segment, args []string) error {
	s := open(seg, slots)
	for _, how := range args {
		s.stick(ctx, how)
	}
	fmt.Println("stuck")
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
})

// A scene is a segment of which this process has nothing open.
type scene struct {
	*testing.T
	seg  *shm.Segment
	file *os.File
}

func newScene(t *testing.T) scene {
	t.Parallel()
	seg := peertest.Segment(t, room)
	file := must(seg.File())
	t.Cleanup(func() { file.Close() })
	return scene{t, seg, file}
}

func (s scene) start(how ...string) *peertest.Child {
	s.Helper()
	c := peertest.Start(s.T, s.seg, sticker, how...)
	c.Expect("stuck")
	return c
}

func (s scene) report() *inspect.Report { return must(inspect.ReadFile(s.file)) }

func find(r *inspect.Report, name string) inspect.Primitive {
	for _, p := range r.Primitives {
		if p.Name == name {
			return p
		}
	}
	return inspect.Primitive{}
}

// await returns the primitive once it is as wanted. Nothing else announces a sleep or an age.
func await(t *testing.T, read func() inspect.Primitive, wanted func(inspect.Primitive) bool) inspect.Primitive {
	t.Helper()
	for deadline := time.Now().Add(peertest.Patience); ; time.Sleep(5 * time.Millisecond) {
		if p := read(); wanted(p) {
			return p
		} else if time.Now().After(deadline) {
			t.Fatalf("never became as wanted: %+v", p)
		}
	}
}

func (s scene) await(name string, wanted func(inspect.Primitive) bool) inspect.Primitive {
	s.Helper()
	return await(s.T, func() inspect.Primitive { return find(s.report(), name) }, wanted)
}

// says waits for a verdict, in which N stands for any number.
func (s scene) says(name, format string, args ...any) inspect.Primitive {
	s.Helper()
	return s.await(name, verdictIs(fmt.Sprintf(format, args...)))
}

func verdictIs(verdict string) func(inspect.Primitive) bool {
	pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(verdict), " N ", ` \d+ `) + "$")
	return func(p inspect.Primitive) bool { return pattern.MatchString(p.Verdict) }
}

func waitersAre(n int) func(inspect.Primitive) bool {
	return func(p inspect.Primitive) bool { return p.Waiters == n }
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func process(pid int, state inspect.State) inspect.Process {
	return inspect.Process{PID: pid, Name: strings.TrimSpace(string(must(os.ReadFile("/proc/self/comm")))), State: state}
}

func alive(c *peertest.Child) inspect.Process { return process(c.PID(), inspect.Alive) }
