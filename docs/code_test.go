package docs_test

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strings"
	"testing"

	markdown "github.com/yuin/goldmark/ast"
)

// A block is the Go code in one fence. One with a package clause must compile
// as it stands. Any other is a fragment: imports, then either declarations or
// statements. It may use what testdata/scope.go imports and declares, and may
// leave variables unused. No block is exempt.
type block struct {
	file     *ast.File
	fragment bool
}

func TestGoBlocksCompile(t *testing.T) {
	fset := token.NewFileSet()
	scope, err := parser.ParseFile(fset, "testdata/scope.go", nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	files := []*ast.File{scope}
	var blocks []block
	for _, p := range readPages(t) {
		for fence := range nodes[*markdown.FencedCodeBlock](p.tree) {
			language := strings.ToLower(string(fence.Language(p.source)))
			if language == "" {
				t.Errorf("%s: a fence names no language, so Go in it would go unchecked", p.path)
			}
			if language != "go" && language != "golang" {
				continue
			}
			b, err := parseBlock(fset, p.path, p.lineAt(fence.Info.Segment.Start)+1, string(fence.Lines().Value(p.source)))
			if err != nil {
				t.Error(err)
				continue
			}
			blocks, files = append(blocks, b), append(files, b.file)
		}
	}
	if len(blocks) == 0 {
		t.Fatal("found no Go block")
	}

	c := checker{fset: fset, importer: newImporter(t, fset, files)}
	if c.scope, err = c.check(scope, types.NewPackage("scope", ""), "and not used"); err != nil {
		t.Fatal(err)
	}
	for _, b := range blocks {
		if err := c.checkBlock(b); err != nil {
			t.Error(err)
		}
	}

	for code, want := range map[string]string{
		"bus.Send(ctx)":                     "bad.md:7:5: bus.Send undefined",
		"bus.Publish(ctx, `jobs`)":          "does not implement core.Destination",
		"func f() { core.Open(nowhere) }":   "undefined: nowhere",
		"import _ \"no/such/package\"":      "could not import",
		"package main\nvar _ = bus":         "undefined: bus",
		"package main\nfunc f() { n := 1 }": "declared and not used",
		"new(brokers.Broker).Proxy.Snap()":  "Snap undefined",
		"if err != nil { ... }":             "expected statement",
	} {
		b, err := parseBlock(fset, "bad.md", 7, code)
		if err == nil {
			err = c.checkBlock(b)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", code, err, want)
		}
	}
}

func parseBlock(fset *token.FileSet, path string, line int, code string) (block, error) {
	at := func(offset int) string {
		return fmt.Sprintf("\n//line %s:%d:1\n", path, line+strings.Count(code[:offset], "\n"))
	}
	parse := func(source string, mode parser.Mode) (*ast.File, error) {
		return parser.ParseFile(fset, "", source, mode)
	}
	if _, err := parse(code, parser.PackageClauseOnly); err == nil {
		file, err := parse(at(0)+code, 0)
		return block{file: file}, err
	}

	head := "package fragment" + at(0)
	file, asDeclarations := parse(head+code, 0)
	if asDeclarations == nil {
		return block{file, true}, nil
	}
	body := 0
	if imports, err := parse(head+code, parser.ImportsOnly); err == nil && len(imports.Decls) > 0 {
		body = fset.PositionFor(imports.End(), false).Offset - len(head)
	}
	file, asStatements := parse(head+code[:body]+"\nfunc _() error {"+at(body)+code[body:]+"\nreturn nil\n}", 0)
	if asStatements != nil {
		return block{}, fmt.Errorf("as statements: %w; as declarations: %w", asStatements, asDeclarations)
	}
	return block{file, true}, nil
}

type checker struct {
	fset     *token.FileSet
	importer types.Importer
	scope    *types.Scope
}

// check returns the scope of the file, which lies within that of its package.
// It ignores the errors that hold the tolerated text.
func (c checker) check(file *ast.File, pkg *types.Package, tolerated string) (*types.Scope, error) {
	var errs []error
	config := types.Config{Importer: c.importer, Error: func(err error) {
		if tolerated == "" || !strings.Contains(err.Error(), tolerated) {
			errs = append(errs, err)
		}
	}}
	_ = types.NewChecker(&config, c.fset, pkg, nil).Files([]*ast.File{file}) // It is the first of those above.
	return pkg.Scope().Child(0), errors.Join(errs...)
}

func (c checker) checkBlock(b block) error {
	own, err := c.check(b.file, types.NewPackage("block", ""), "")
	if !b.fragment {
		return err
	}
	// Now that the fragment's own names are known, lend it the others.
	pkg := types.NewPackage("fragment", "")
	for _, lender := range []*types.Scope{c.scope, c.scope.Parent()} {
		for _, name := range lender.Names() {
			if _, taken := own.LookupParent(name, token.NoPos); taken != nil {
				continue
			}
			object := lender.Lookup(name)
			if imported, ok := object.(*types.PkgName); ok {
				object = types.NewPkgName(token.NoPos, pkg, name, imported.Imported())
			}
			pkg.Scope().Insert(object)
		}
	}
	_, err = c.check(b.file, pkg, "declared and not used")
	return err
}
