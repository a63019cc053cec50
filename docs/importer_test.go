package docs_test

import (
	"fmt"
	"go/ast"
	"go/build"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/ferry/ferry/"

// packages reads the root module's packages and their dependencies from the
// build cache, so that nothing is linked.
type packages struct {
	fset     *token.FileSet
	compiled types.Importer
}

func newImporter(t *testing.T, fset *token.FileSet, files []*ast.File) types.Importer {
	t.Helper()
	args := []string{"list", "-e", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}"}
	// With this test's own flag, go test has compiled them already.
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	for _, file := range files {
		for _, spec := range file.Imports {
			if path, _ := strconv.Unquote(spec.Path.Value); !inIntegration(path) {
				args = append(args, path)
			}
		}
	}
	list := exec.CommandContext(t.Context(), "go", args...)
	list.Stderr = t.Output()
	out, err := list.Output()
	if err != nil {
		t.Fatal("go list:", err)
	}
	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, export, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = export
	}
	return packages{fset, importer.ForCompiler(fset, "gc", func(path string) (io.ReadCloser, error) {
		if exports[path] == "" {
			return nil, fmt.Errorf("go build %s fails", path)
		}
		return os.Open(exports[path])
	})}
}

func inIntegration(path string) bool { return strings.HasPrefix(path, module+"integration/") }

// Import reads a package of the integration module from its source, since
// compiling it would take a Docker client. The types that it has from that
// module's own dependencies stay unknown.
func (p packages) Import(path string) (*types.Package, error) {
	if !inIntegration(path) {
		return p.compiled.Import(path)
	}
	found, err := build.ImportDir(filepath.Join(root, strings.TrimPrefix(path, module)), 0)
	if err != nil {
		return nil, err
	}
	files := make([]*ast.File, len(found.GoFiles))
	for i, name := range found.GoFiles {
		if files[i], err = parser.ParseFile(p.fset, filepath.Join(found.Dir, name), nil, 0); err != nil {
			return nil, err
		}
	}
	config := types.Config{Importer: p, IgnoreFuncBodies: true, Error: func(error) {}}
	pkg, _ := config.Check(path, p.fset, files, nil) // The errors are about those dependencies.
	return pkg, nil
}
