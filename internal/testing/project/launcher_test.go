package project

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// launchers are the files that may find their own binary, in the order of a walk.
// The examples are among them because they keep to the public API.
var launchers = []string{"cmd/internal/wakebench/process.go", "examples/bank/child.go", "examples/kvserver/child.go", "internal/testing/child/child.go"}

var exeLink = regexp.MustCompile(`/proc/[\w%-]+/exe\b`)

// namesOwnBinary counts any mention, since a path can reach exec by a variable.
func namesOwnBinary(t *testing.T, name, source string) (found bool) {
	file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
	check(t, err)
	prefix := "os."
	for _, spec := range file.Imports {
		if spec.Path.Value == `"os"` && spec.Name != nil {
			prefix = strings.TrimLeft(spec.Name.Name+".", ".")
		}
	}
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.BasicLit:
			found = found || exeLink.MatchString(node.Value)
		case *ast.Ident, *ast.SelectorExpr, *ast.IndexExpr:
			text := types.ExprString(node.(ast.Expr))
			found = found || text == prefix+"Executable" || text == prefix+"Args[0]"
		}
	}
	return found
}

func TestOnlyTheLaunchersStartTheirOwnBinary(t *testing.T) {
	tree := os.DirFS(root)
	if _, err := fs.Stat(tree, "go.mod"); err != nil {
		t.Skip("needs the source tree")
	}
	var found []string
	check(t, fs.WalkDir(tree, ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && name != "." && d.Name()[0] == '.' {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, ".go") {
			return err
		}
		source, err := fs.ReadFile(tree, name)
		if err == nil && namesOwnBinary(t, name, string(source)) {
			found = append(found, name)
		}
		return err
	}))
	if !slices.Equal(found, launchers) {
		t.Errorf("%q name their own binary; want only %q. Use internal/testing/child.", found, launchers)
	}
}

func TestEachWayToNameTheBinaryIsCaught(t *testing.T) {
	for source, want := range map[string]bool{
		`import "os"; var _, _ = os.Executable()`:       true,
		`import system "os"; var _ = system.Executable`: true,
		`import . "os"; var _ = Args[0]`:                true,
		`import "os"; var _ = exec.Command(os.Args[0])`: true,
		`var _ = exec.Command("/proc/self/` + `exe")`:   true,
		`import "os"; var _ = exec.Command(os.Args[1])`: false,
		`var _ = "/proc/self/fd" // os.Executable`:      false,
	} {
		if got := namesOwnBinary(t, "a.go", "package p; "+source); got != want {
			t.Errorf("%s: got %t, want %t", source, got, want)
		}
	}
}
