package main

import "slices"

func hostile(tests string) string { return "./internal/testing/hostile " + tests }
func explore(tests string) string { return hostile("Explore" + tests) }
func kill(points string) string   { return hostile("KillAtEveryPoint/(" + points + ")") }
func edges(tests string) string   { return "./internal/testing/edges " + tests }

func project(tests string) string { return "./internal/testing/project " + tests }

func piped(scenarios string) string { return explore("Pipeline/(" + scenarios + ")") }
func soleDeath(death string) string { return hostile("KillAPipelinesOnly" + death) }

func edit(pairs ...string) []string { return pairs }

var mutants = slices.Concat(waitMutants, parkMutants, lockMutants, permitMutants, groupMutants, pipelineMutants, laneMutants, serviceMutants, procarrayMutants, syncrepMutants, otherMutants)
