//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"

	"github.com/wakeup/wakeup/pipeline"
)

var errBadBody = errors.New("cannot read the value")

// A handler turns an HTTP request into one call to the writer.
type handler struct {
	client *pipeline.Client
	op     operation
}

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxValue)
	switch value, err := h.call(r); {
	case err != nil:
		http.Error(w, err.Error(), status(err))
	case h.op == opGet:
		w.Header().Set("Content-Type", "application/octet-stream")
		_, _ = w.Write(value) // there is nobody left to tell of a failure
	default:
		w.WriteHeader(http.StatusNoContent)
	}
}

func (h handler) call(r *http.Request) ([]byte, error) {
	request, err := newRequest(h.op, r.PathValue("key"))
	if err != nil {
		return nil, err
	}
	if h.op == opPut {
		buf := bytes.NewBuffer(request)
		_, err := buf.ReadFrom(r.Body)
		if _, over := errors.AsType[*http.MaxBytesError](err); over {
			return nil, errValueTooLarge
		}
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errBadBody, err)
		}
		request = buf.Bytes()
	}
	return h.client.Call(r.Context(), request, nil)
}

// status tells a client whether its request took effect. After 500, 502 or 504
// it may have; after any other error it has not, and never will.
func status(err error) int {
	switch unknown := errors.Is(err, pipeline.ErrOutcomeUnknown); {
	case errors.Is(err, errEmptyKey), errors.Is(err, errBadBody):
		return http.StatusBadRequest
	case errors.Is(err, errNotFound):
		return http.StatusNotFound
	case errors.Is(err, errValueTooLarge):
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, errKeyTooLong):
		return http.StatusRequestURITooLong
	case errors.Is(err, errStorage):
		return http.StatusInternalServerError
	case unknown && errors.Is(err, pipeline.ErrTimeout):
		return http.StatusGatewayTimeout
	case unknown:
		return http.StatusBadGateway
	default:
		return http.StatusServiceUnavailable
	}
}
