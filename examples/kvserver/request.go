//go:build linux

package main

import (
	"encoding/binary"

	bolt "go.etcd.io/bbolt"

	"github.com/wakeup/wakeup/pipeline"
)

// A request is an operation, the key's length, the key and the value. A reply is
// an HTTP status and a body. Both are stored, and pass between releases.
const (
	headerSize = 1 + 2
	statusSize = 2
	maxKey     = bolt.MaxKeySize
	maxValue   = 1 << 20
)

type operation byte

const (
	opGet operation = iota
	opPut
	opDelete
	opAdd
)

func pipelineConfig(opts options) pipeline.Config {
	return pipeline.Config{
		MaxClients: opts.workers + 1, // in a restart, one worker overlaps its successor
		MaxRequest: headerSize + maxKey + maxValue,
		MaxReply:   statusSize + maxValue,
		// These keep a transaction short after a spell with no writer.
		MaxBatch:      1024,
		MaxBatchBytes: 4 << 20,
		Priority:      opts.generation,
	}
}

// newRequest returns a request that lacks only its value.
func newRequest(op operation, key string) []byte {
	return append(binary.LittleEndian.AppendUint16([]byte{byte(op)}, uint16(len(key))), key...)
}

// splitRequest copies nothing. It trusts the workers, as all who share a segment must.
func splitRequest(request []byte) (op operation, key, value []byte) {
	end := headerSize + int(binary.LittleEndian.Uint16(request[1:]))
	return operation(request[0]), request[headerSize:end], request[end:]
}

func newReply[T string | []byte](status int, body T) []byte {
	return append(binary.LittleEndian.AppendUint16(make([]byte, 0, statusSize+len(body)), uint16(status)), body...)
}

func splitReply(reply []byte) (status int, body []byte) {
	return int(binary.LittleEndian.Uint16(reply)), reply[statusSize:]
}
