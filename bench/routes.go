//go:build linux

package main

import (
	"github.com/wakeup/wakeup/cmd/internal/wakebench"
	"github.com/wakeup/wakeup/cmd/internal/wakebench/result"
)

func byRoute(spec wakebench.Spec, via string) contender {
	spec.Via = via
	return byMode(spec, doorbell).called(code(via))
}

func pipelinedSocket(spec wakebench.Spec) contender {
	spec.Via = result.ViaAsync
	return byMode(spec, socket).called("pipelined " + socket)
}

func measureRoutes(s *sheet) {
	spec, deep, deepest := s.commitSpec(crowd, brief), s.commitSpec(65_536, 2*brief), s.commitSpec(1_000_000, 5*brief)
	inFlight := func(spec wakebench.Spec) string { return result.FormatCount(spec.Clients) + " in flight" }
	timed, contexts := spec, spec
	timed.Timeout, contexts.Variant = patience, contextPerCall
	where, call := inFlight(spec), byRoute(spec, result.ViaCall)

	s.headline(where, byRoute(spec, result.ViaAsync), call)
	s.headline(where, byRoute(spec, result.ViaAsync), pipelinedSocket(spec))
	s.headline(inFlight(deep), byRoute(deep, result.ViaAsync), pipelinedSocket(deep))
	s.compare(where, call, byRoute(spec, result.ViaSlots))
	s.show(s.runPairs(where, byRoute(spec, result.ViaGroup), call, rate, careful), rate)
	s.compare(where, byRoute(timed, result.ViaCall).called("`call --timeout`"), call)
	s.compare(where, byRoute(contexts, result.ViaCall).called(contextPerCall), call)
	s.show(s.runPairs("`async`", byRoute(deepest, result.ViaAsync).called(inFlight(deepest)),
		byRoute(deep, result.ViaAsync).called(inFlight(deep)), cpuTime, usual), cpuTime)
}
