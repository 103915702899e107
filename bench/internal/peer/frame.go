//go:build linux

package peer

import "encoding/binary"

// A frame is a length and then a request or a reply. It needs no tag, because
// replies come back in the order of their requests.
const frameHeader = 4

func appendHeader(frames, message []byte) []byte {
	return binary.LittleEndian.AppendUint32(frames, uint32(len(message)))
}

func appendFrame(frames, message []byte) []byte {
	return append(appendHeader(frames, message), message...)
}

// cutFrame reports false if frames does not begin with a whole one.
func cutFrame(frames []byte) (message, rest []byte, ok bool) {
	if len(frames) < frameHeader {
		return nil, frames, false
	}
	end := frameHeader + int(binary.LittleEndian.Uint32(frames))
	if len(frames) < end {
		return nil, frames, false
	}
	return frames[frameHeader:end], frames[end:], true
}

// A frameReader yields the messages of a byte stream in place.
type frameReader struct {
	buf    []byte
	unread []byte // part of buf
}

// newFrameReader takes up to so many messages of the given size at a time.
func newFrameReader(messages, size int) frameReader {
	return frameReader{buf: make([]byte, messages*(frameHeader+size))}
}

// fill reads once, and overwrites the messages that next has returned.
func (r *frameReader) fill(read func([]byte) (int, error)) error {
	held := copy(r.buf, r.unread)
	n, err := read(r.buf[held:])
	r.unread = r.buf[:held+n]
	return err
}

func (r *frameReader) next() (message []byte, ok bool) {
	message, r.unread, ok = cutFrame(r.unread)
	return message, ok
}
