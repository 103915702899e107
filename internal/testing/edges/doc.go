// Package edges holds the tests that every primitive must pass alike: of tickets,
// closing, misuse, memory, and the layout of shared state.
package edges
