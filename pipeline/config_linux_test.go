package pipeline_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/internal/testing/settest"
	"github.com/wakeup/wakeup/pipeline"
	"github.com/wakeup/wakeup/shm"
)

func TestPipelineStatesItsLimits(t *testing.T) {
	_, set := settest.Segment(t)
	for want, cfg := range map[string]pipeline.Config{
		"MaxClients is -1":         {MaxClients: -1},
		"MaxClients is 4097":       {MaxClients: 4097},
		"MaxInFlight is 16777217":  {MaxInFlight: 1<<24 + 1},
		"MaxRequest is 1073741825": {MaxRequest: 1<<30 + 1},
		"MaxReply is -5":           {MaxReply: -5},
		"Buffer is 2147483649":     {Buffer: 2<<30 + 1},
		"a Buffer of 100 cannot":   {Buffer: 100, MaxRequest: 10},
		"cannot be told apart":     {Errors: []error{io.EOF, errors.New("EOF")}},
		"segment is full":          {}, // the default does not fit
	} {
		if _, err := opener(cfg)(set); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := open(t, set, small).Connect(pipeline.ClientConfig{Timeout: -1}); err == nil {
		t.Error("a timeout below zero was accepted")
	}
}

func TestOpenerWithOtherLimitsIsRefused(t *testing.T) {
	seg, set := settest.Segment(t)
	open(t, set, small)
	other := settest.Attach(t, seg)
	for _, change := range []func(*pipeline.Config){
		func(c *pipeline.Config) { c.MaxClients++ },
		func(c *pipeline.Config) { c.MaxInFlight-- },
		func(c *pipeline.Config) { c.MaxRequest-- },
		func(c *pipeline.Config) { c.MaxReply-- },
		func(c *pipeline.Config) { c.Buffer-- },
	} {
		cfg := small
		change(&cfg)
		if _, err := opener(cfg)(other); !errors.Is(err, shm.ErrMismatch) {
			t.Errorf("%+v: got %v", cfg, err)
		}
	}
}

func TestSpaceDoesNotFollowTheLargestRequestTimesTheRequests(t *testing.T) {
	cfg := pipeline.Config{MaxClients: 8, MaxInFlight: 100_000, MaxRequest: 1 << 20, MaxReply: 1 << 20, Buffer: 4 << 20}
	if size, most := pipeline.Size(1_000_000, cfg), cfg.MaxClients*(2*cfg.Buffer+96*cfg.MaxInFlight); size > most || size < most/2 {
		t.Errorf("the size is %d, want a little under %d", size, most)
	}
}
