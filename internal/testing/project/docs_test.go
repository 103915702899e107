package project

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestGuaranteesNameTestsThatExist(t *testing.T) {
	tree := os.DirFS(root)
	page, err := fs.ReadFile(tree, "docs/guarantees.md")
	if err != nil {
		t.Skip("needs the source tree")
	}
	var tests strings.Builder
	check(t, fs.WalkDir(tree, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(tree, path)
		tests.Write(source)
		return err
	}))
	names := regexp.MustCompile(`Test[A-Z]\w+`).FindAllString(string(page), -1)
	if len(names) == 0 {
		t.Fatal("the page names no test")
	}
	for _, name := range names {
		if !strings.Contains(tests.String(), "\nfunc "+name+"(") {
			t.Errorf("there is no %s", name)
		}
	}
}
