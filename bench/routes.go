//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/wakeup/wakeup/internal/wakebench"
	"github.com/wakeup/wakeup/internal/wakebench/commit"
	"github.com/wakeup/wakeup/internal/wakebench/result"
)

// byRoute names a contender for its route and mode.
func byRoute(spec wakebench.Spec, via, mode string) contender {
	spec.Via = via
	return inMode(commitWorkload, spec, mode).called(code(via) + ", " + code(mode))
}

// measureRoutes has all its cases take turns, so that any two can be compared.
func measureRoutes(ctx context.Context, l *lab, s *sheet) error {
	var contenders []contender
	enter := func(spec wakebench.Spec, c contender) (index int) {
		contenders = append(contenders, c.qualified(result.FormatCount(spec.Clients)))
		return len(contenders) - 1
	}
	ours := func(spec wakebench.Spec, via, mode string) int { return enter(spec, byRoute(spec, via, mode)) }
	pipelined := func(spec wakebench.Spec) int {
		return enter(spec, byRoute(spec, result.ViaAsync, socket).called("pipelined "+socket))
	}

	usual, deep, deepest := l.commitSpec(crowd, 400*ms), l.commitSpec(65_536, 400*ms), l.commitSpec(1_000_000, time.Second)
	timed, contexts, deepAsleep := usual, usual, deep
	timed.Timeout, contexts.Variant = patience, contextPerCall
	deepAsleep.Warmup = warmupFor(deep)
	var (
		slotsEach = ours(usual, result.ViaSlots, perWaiter)
		callEach  = ours(usual, result.ViaCall, perWaiter)
		slots     = ours(usual, result.ViaSlots, doorbell)
		group     = ours(usual, result.ViaGroup, doorbell)
		call      = ours(usual, result.ViaCall, doorbell)
		timeout   = enter(usual, byRoute(timed, result.ViaCall, doorbell).qualified("`--timeout`"))
		perCall   = enter(usual, byRoute(contexts, result.ViaCall, doorbell).qualified(contextPerCall))
		async     = ours(usual, result.ViaAsync, doorbell)
		sock      = pipelined(usual)

		deepSlots    = ours(deepAsleep, result.ViaSlots, doorbell)
		deepAsync    = ours(deep, result.ViaAsync, doorbell)
		deepSock     = pipelined(deep)
		deepestAsync = ours(deepest, result.ViaAsync, doorbell)
	)
	all, err := l.interleave(ctx, 13, contenders...)
	if err != nil {
		return err
	}

	t := s.table("route, mode and commits in flight", commits.name, latencyP99.name, cpuTime.name, groupSize.name, resident.name, "runs")
	for _, r := range all {
		t.row(slices.Concat([]string{r.name}, r.show(commits, latencyP99, cpuTime, groupSize, resident), []string{r.count()})...)
	}
	t = s.table("commits/s of", "against", "ratio")
	for _, pair := range [][2]int{
		{call, slots}, {call, group}, {call, callEach}, {call, slotsEach}, {group, slots},
		{timeout, call}, {perCall, call},
		{async, slots}, {async, callEach}, {async, slotsEach}, {async, sock},
		// A thread for each of these is more than many machines allow.
		{deepAsync, deepSlots}, {deepAsync, callEach}, {deepAsync, slotsEach}, {deepAsync, deepSock},
	} {
		_, shown := ratio(all[pair[0]], all[pair[1]], commits)
		t.row(all[pair[0]].name, all[pair[1]].name, shown)
	}
	return s.depth([2]wakebench.Spec{deep, deepest}, all[deepAsync], all[deepestAsync])
}

// depth adds a table of what more requests in flight cost. The pipeline's size
// is exact. Resident memory is an upper bound: it includes the benchmark's own
// records, and counts a shared page in both processes that touch it.
func (s *sheet) depth(specs [2]wakebench.Spec, fewer, more series) error {
	inBytes := func(n float64) string { return fmt.Sprintf("%.0f B", n) }
	added := memoryAddedTo(fewer, "resident memory per added request", inBytes)
	addedCells := [2]string{"baseline", more.spread(added)}
	t := s.table("commits in flight", cpuTime.name, "against the first", "the pipeline's size per request", added.name)
	for i, r := range []series{fewer, more} {
		size, err := commit.Pipeline{}.Size(specs[i])
		if err != nil {
			return err
		}
		each := inBytes(float64(size) / float64(specs[i].Clients))
		t.row(slices.Concat([]string{r.name}, r.against(fewer, cpuTime), []string{each, addedCells[i]})...)
	}
	return nil
}
