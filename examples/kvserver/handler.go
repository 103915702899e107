//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"net/http"

	"github.com/wakeup/wakeup/pipeline"
)

// A callFunc takes a request to the writer, and appends the reply to buf.
type callFunc func(ctx context.Context, request, buf []byte) ([]byte, error)

func routes(call callFunc) *http.ServeMux {
	mux := http.NewServeMux()
	for method, op := range map[string]operation{"GET": opGet, "PUT": opPut, "DELETE": opDelete, "POST": opAdd} {
		mux.HandleFunc(method+" /kv/{key...}", func(w http.ResponseWriter, r *http.Request) {
			r.Body = http.MaxBytesReader(w, r.Body, maxValue)
			status, body := splitReply(relay(call, op, r))
			if status >= http.StatusBadRequest {
				http.Error(w, string(body), status)
				return
			}
			w.Header().Set("Content-Type", "application/octet-stream")
			w.WriteHeader(status)
			_, _ = w.Write(body) // there is nobody left to tell of a failure
		})
	}
	return mux
}

// relay turns an HTTP request into one call, and returns a reply whatever happens.
func relay(call callFunc, op operation, r *http.Request) []byte {
	key := r.PathValue("key")
	if key == "" {
		return newReply(http.StatusBadRequest, "the key is empty")
	} else if len(key) > maxKey {
		return newReply(http.StatusRequestURITooLong, "the key is over 32 KiB")
	}
	request := bytes.NewBuffer(newRequest(op, key))
	if op == opPut || op == opAdd {
		_, err := request.ReadFrom(r.Body)
		if _, over := errors.AsType[*http.MaxBytesError](err); over {
			return newReply(http.StatusRequestEntityTooLarge, "the value is over 1 MiB")
		} else if err != nil {
			return newReply(http.StatusBadRequest, "cannot read the value: "+err.Error())
		}
	}
	switch reply, err := call(r.Context(), request.Bytes(), nil); {
	case err == nil:
		return reply
	case errors.Is(err, pipeline.ErrNeverRan): // after any other error, it may have taken effect
		return newReply(http.StatusServiceUnavailable, err.Error())
	case errors.Is(err, pipeline.ErrTimeout):
		return newReply(http.StatusGatewayTimeout, err.Error())
	case errors.Is(err, pipeline.ErrOutcomeUnknown):
		return newReply(http.StatusBadGateway, err.Error())
	default:
		return newReply(http.StatusInternalServerError, "storage failed: "+err.Error())
	}
}

// health reads through the writer that leads now, and does not wait for another.
func health(client *pipeline.Client) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !client.HasLeader() {
			http.Error(w, "no writer leads", http.StatusServiceUnavailable)
		} else if _, err := client.Pin().Call(r.Context(), newRequest(opGet, ""), nil); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	}
}
