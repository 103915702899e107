//go:build linux

package main

// This file is all that the service needs to be shared between processes, to hand over,
// to drain, and to apply each request exactly once through any process's death.

import (
	"context"
	"os/signal"
	"syscall"

	"github.com/wakeup/wakeup/pipeline"
)

func run(segment string, role func(*pipeline.Pipeline) error) error {
	p, err := pipeline.OpenFile(segment, pipeline.Config{})
	if err != nil {
		return err
	}
	defer p.Close()
	return role(p)
}

// serve stands by until it leads, and only then reads what the last leader wrote. On a signal it
// hands over, and returns context.Canceled.
func serve(p *pipeline.Pipeline, path string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	return p.Lead(ctx, func(l *pipeline.Leader) error {
		b, err := openBook(path)
		if err != nil {
			return err
		}
		defer b.close()
		return l.Serve(ctx, func(batch pipeline.Batch) error {
			for i := range batch.Len() {
				id := batch.ID(i)
				if b.rows[id.Index()].id != id { // or else this is a retry
					b.issue(id)
				}
				_ = batch.Reply(i, b.rows[id.Index()].ticket) // it is far below MaxReply
			}
			b.commit()
			return nil
		})
	})
}

func take(p *pipeline.Pipeline) error {
	client, err := p.Connect(pipeline.ClientConfig{Retry: true})
	if err != nil {
		return err
	}
	return printTickets(func() ([]byte, error) { return client.Call(context.Background(), nil, nil) })
}

func drain(p *pipeline.Pipeline) error { return p.Drain(context.Background()) }
