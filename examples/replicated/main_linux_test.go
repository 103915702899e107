package main

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/wakeup/wakeup/examples/internal/programtest"
)

func TestMain(m *testing.M) { programtest.Main(m, main) }

func TestEachLineGetsAPositionOfItsOwn(t *testing.T) {
	var want, positions, lines []string
	for i := range 4 * callers {
		want = append(want, strconv.Itoa(i+1))
	}
	for _, printed := range programtest.Start(t).Send(want...).Exits(0).Stdout.Lines() {
		position, line, _ := strings.Cut(printed, " ")
		positions, lines = append(positions, position), append(lines, line)
	}
	slices.Sort(want)
	for _, got := range [][]string{positions, lines} {
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("want 1 to %d, once each: %v", len(want), got)
		}
	}
}
