//go:build linux

package main

import "fmt"

func measurePayloads(s *sheet) {
	for _, c := range []struct {
		payload, callers int
		peers            []string
	}{
		{4 << 10, 4, []string{socket}},
		{64, 256, []string{socket, shmipcBatched}},
		{4 << 10, 256, []string{socket, shmipcBatched}},
		{4 << 10, crowd, []string{socket, shmipcBatched, shmipcStreams}},
		{64 << 10, 256, []string{socket, shmipcBatched}},
	} {
		spec := s.callSpec(c.callers, brief)
		spec.Payload = c.payload
		spec.Warmup = s.span(150 * ms) // every buffer must have been touched
		for _, peer := range c.peers {
			s.compare(byteSize(c.payload)+", "+counted(spec.Clients, "caller"), byDefault(spec), byPeer(spec, peer))
		}
	}
}

func byteSize(n int) string {
	if n < 1<<10 {
		return fmt.Sprintf("%d B", n)
	}
	return fmt.Sprintf("%d KiB", n>>10)
}
