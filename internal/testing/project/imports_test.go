package project

import (
	"encoding/json"
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/wakeup/wakeup/internal/testing/testenv"
)

// layers lists the library's packages. Each may import only those before it,
// directly or through internal packages.
var layers = []string{
	"futex", "uring", "wake", "internal/table", "internal/segment", "shm", "internal/waitq", "internal/park", "internal/lwlock", "internal/permits", "sema",
	"internal/primitive", "lock", "group", "pipeline", "cond", "procarray", "syncrep", "inspect", "metrics",
}

func mayImportOutside(layer, imported string) bool {
	first, _, _ := strings.Cut(imported, "/")
	return !strings.Contains(first, ".") ||
		imported == "golang.org/x/sys/unix" ||
		imported == "github.com/iceber/iouring-go/syscall" ||
		layer == "metrics" && strings.HasPrefix(imported, "github.com/prometheus/client_golang/")
}

// isRig reports whether dir is a command's or the tests'.
func isRig(dir string) bool {
	return strings.HasPrefix(dir, "cmd/") || strings.HasPrefix(dir, "internal/testing")
}

var linkname = regexp.MustCompile(`\n//go:linkname \S+ ?(.*)`)

// violations checks the module in tree against the rules on imports. It reads
// files whatever their build constraints, so one run covers every platform.
func violations(tree fs.FS) ([]string, error) {
	var found []string
	imports := map[string][]string{} // by directory, without tests
	err := fs.WalkDir(tree, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if d.IsDir() && name != "." {
			_, err := fs.Stat(tree, name+"/go.mod")
			if nested := err == nil; nested || d.Name() == "testdata" || d.Name()[0] == '.' {
				return fs.SkipDir
			}
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		source, err := fs.ReadFile(tree, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, link := range linkname.FindAllSubmatch(source, -1) {
			if target := string(link[1]); target != "runtime.entersyscallblock" && target != "runtime.exitsyscall" {
				found = append(found, name+" uses go:linkname")
			}
		}
		dir := path.Dir(name)
		public := file.Name.Name != "main" && dir != "." && dir != "examples" && !slices.Contains(strings.Split(dir, "/"), "internal")
		if public && !slices.Contains(layers, dir) {
			found = append(found, dir+" is public but has no place among the layers")
		}
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
			if imported == "C" {
				found = append(found, name+" uses cgo")
			}
			imports[dir] = append(imports[dir], imported)
		}
		return nil
	})
	for rank, layer := range layers {
		reached := []string{layer}
		for i := 0; i < len(reached); i++ {
			for _, imported := range imports[reached[i]] {
				dir, ours := strings.CutPrefix(imported, module+"/")
				switch other := slices.Index(layers, dir); {
				case !ours && !mayImportOutside(layer, imported), other > rank, ours && isRig(dir):
					found = append(found, fmt.Sprintf("%s depends on %s, imported by %s", layer, dir, reached[i]))
				case ours && other < 0 && !slices.Contains(reached, dir):
					reached = append(reached, dir)
				}
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found), err
}

func TestLibraryKeepsToItsImportsAndLayers(t *testing.T) {
	found, err := violations(os.DirFS(root))
	check(t, err)
	for _, v := range found {
		t.Error(v)
	}
}

func TestEachImportRuleCatchesItsBreach(t *testing.T) {
	imports := func(path string) string { return fmt.Sprintf("import _ %q", path) }
	for want, files := range map[string]map[string]string{
		"wake depends on sema, imported by wake": {"wake/a.go": imports(module + "/sema")},
		"wake depends on sema, imported by internal/x": {
			"wake/a.go": imports(module + "/internal/x"), "internal/x/a.go": imports(module + "/sema"),
		},
		"uring depends on github.com/iceber/iouring-go, imported by uring": {
			"uring/a_windows.go": imports("github.com/iceber/iouring-go"),
		},
		"sema depends on github.com/prometheus/client_golang/prometheus, imported by sema": {
			"sema/a.go":    imports("github.com/prometheus/client_golang/prometheus"),
			"metrics/a.go": imports("github.com/prometheus/client_golang/prometheus"),
		},
		"cond depends on cmd/internal/wakebench/result, imported by cond": {"cond/a.go": imports(module + "/cmd/internal/wakebench/result")},
		"cond depends on internal/testing/child, imported by cond":        {"cond/a.go": imports(module + "/internal/testing/child")},
		"shm/a.go uses cgo":         {"shm/a.go": `import "C"`},
		"shm/a.go uses go:linkname": {"shm/a.go": "//go:linkname now runtime.nanotime"},

		"extra is public but has no place among the layers": {"extra/a.go": ""},
	} {
		tree := fstest.MapFS{}
		for name, body := range files {
			tree[name] = &fstest.MapFile{Data: []byte("package p\n" + body + "\n")}
		}
		if got, err := violations(tree); err != nil || !slices.Equal(got, []string{want}) {
			t.Errorf("%v: got %q, %v; want %q", slices.Collect(maps.Keys(files)), got, err, want)
		}
	}
}

// go install refuses a module with either directive, and importers ignore them.
func TestGoModHasNoReplaceOrExclude(t *testing.T) {
	var mod struct {
		Module           struct{ Path string }
		Replace, Exclude []json.RawMessage
	}
	described := output(t, command(t, root, nil, testenv.Program(t, "go"), "mod", "edit", "-json"))
	check(t, json.Unmarshal([]byte(described), &mod))
	if mod.Module.Path != module || len(mod.Replace)+len(mod.Exclude) > 0 {
		t.Errorf("module %s replaces %s and excludes %s", mod.Module.Path, mod.Replace, mod.Exclude)
	}
}
