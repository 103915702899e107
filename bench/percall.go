//go:build linux

package main

import (
	"context"

	"github.com/wakeup/wakeup/cmd/internal/wakebench"
)

const contextPerCall = "a context per call"

// withContexts adds the variant contextPerCall to a workload. Each operation
// then gets a context with a timeout, as a program without --timeout gives it.
type withContexts struct{ wakebench.Workload }

func (w withContexts) Open(env *wakebench.Env) (wakebench.Instance, error) {
	instance, err := w.Workload.Open(env)
	if env.Spec.Variant == contextPerCall {
		instance = timedInstance{instance}
	}
	return instance, err
}

type timedInstance struct{ wakebench.Instance }

func (in timedInstance) Client(ctx context.Context, index int) (wakebench.Client, error) {
	client, err := in.Instance.Client(ctx, index)
	return timedClient{client}, err
}

type timedClient struct{ wakebench.Client }

func (c timedClient) Do(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return c.Client.Do(ctx)
}
