package project

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// forProtocols is all that a protocol may name in package park. The rest is
// the inside of package sema.
var forProtocols = []string{"Protocol", "Host", "Handle", "Call", "Hold", "Ticket", "Pending", "Failed", "Wakes", "ID", "NoWait", "ErrNoSlots", "RepairPolicy", "Session", "Stamp", "Now", "Queue", "Waiter"}

func TestProtocolsKeepToParksInterface(t *testing.T) {
	if _, err := os.Stat(filepath.Join(root, "go.mod")); err != nil {
		t.Skip("needs the source tree")
	}
	named, uses := regexp.MustCompile(`\bpark\.([A-Z]\w*)`), 0
	for _, layer := range slices.Concat([]string{"internal/lwlock", "internal/permits"}, layers[slices.Index(layers, "internal/primitive")+1:]) {
		files, err := filepath.Glob(filepath.Join(root, layer, "*.go"))
		check(t, err)
		for _, file := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
			source, err := os.ReadFile(file)
			check(t, err)
			for _, match := range named.FindAllStringSubmatch(string(source), -1) {
				if uses++; !slices.Contains(forProtocols, match[1]) {
					t.Errorf("%s uses %s", file, match[0])
				}
			}
		}
	}
	if uses == 0 {
		t.Error("found no protocol")
	}
}
