// Package docs_test checks the project's Markdown pages against its code and files.
package docs_test

import (
	"bytes"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

const root = ".."

type page struct {
	path   string
	source []byte
	tree   ast.Node
}

func parsePage(path string, source []byte) page {
	markdown := goldmark.New(goldmark.WithExtensions(extension.Table))
	return page{path, source, markdown.Parser().Parse(text.NewReader(source))}
}

// readPages returns every page. Walking all folders also tells go test that a
// change to any file makes its cached result stale.
func readPages(t *testing.T) (pages []page) {
	t.Helper()
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case filepath.Ext(path) != ".md":
			return nil
		}
		source, err := os.ReadFile(path)
		pages = append(pages, parsePage(path, source))
		return err
	})
	if err != nil || len(pages) == 0 {
		t.Fatalf("read %d pages, with error %v", len(pages), err)
	}
	return pages
}

func (p page) lineAt(offset int) int { return 1 + bytes.Count(p.source[:offset], []byte("\n")) }

// nodes yields the nodes of one type under parent, in the order of the text.
func nodes[N ast.Node](parent ast.Node) iter.Seq[N] {
	return func(yield func(N) bool) {
		_ = ast.Walk(parent, func(node ast.Node, entering bool) (ast.WalkStatus, error) { // The walker returns no error.
			if n, ok := node.(N); ok && entering && !yield(n) {
				return ast.WalkStop, nil
			}
			return ast.WalkContinue, nil
		})
	}
}
