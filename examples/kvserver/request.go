//go:build linux

package main

import (
	"encoding/binary"
	"errors"

	bolt "go.etcd.io/bbolt"
)

// A request is an operation, the key's length, the key and the value. The reply
// to a get is the value, and to the others nothing.
const (
	headerSize = 1 + 2
	maxKey     = bolt.MaxKeySize
	maxValue   = 1 << 20
	maxRequest = headerSize + maxKey + maxValue
)

type operation byte

const (
	opGet operation = iota
	opPut
	opDelete
)

var (
	errEmptyKey      = errors.New("the key is empty")
	errKeyTooLong    = errors.New("the key is over 32 KiB")
	errValueTooLarge = errors.New("the value is over 1 MiB")
	errNotFound      = errors.New("no such key")
	errStorage       = errors.New("storage failed")
)

// writerErrors start in the writer, and errors.Is still knows them in a worker.
var writerErrors = []error{errNotFound, errStorage}

// newRequest returns a request that lacks only its value.
func newRequest(op operation, key string) ([]byte, error) {
	switch {
	case key == "":
		return nil, errEmptyKey
	case len(key) > maxKey:
		return nil, errKeyTooLong
	}
	header := binary.LittleEndian.AppendUint16([]byte{byte(op)}, uint16(len(key)))
	return append(header, key...), nil
}

// splitRequest copies nothing. It trusts the workers, as all who share a segment must.
func splitRequest(request []byte) (op operation, key, value []byte) {
	end := headerSize + int(binary.LittleEndian.Uint16(request[1:]))
	return operation(request[0]), request[headerSize:end], request[end:]
}
