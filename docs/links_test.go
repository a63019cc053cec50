package docs_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark/ast"
)

func TestLinksLeadSomewhere(t *testing.T) {
	for _, p := range readPages(t) {
		for _, err := range brokenLinks(p) {
			t.Error(err)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	const text = "# Dedup, `rpc` and set-up\n[a](#dedup-rpc-and-set-up) [b](contract.md#publishing) `[c](code.md)`\n\n" +
		"| x |\n|---|\n| [d](none.md) ![e](none.png) [f](#none) [g](contract.md#none) |\n"
	if errs := brokenLinks(parsePage("made-up.md", []byte(text))); len(errs) != 4 {
		t.Errorf("got %q, want the four in the table", errs)
	}
}

func TestREADMELinksEveryPage(t *testing.T) {
	pages := readPages(t)
	readme := pages[slices.IndexFunc(pages, func(p page) bool { return p.path == filepath.Join(root, "README.md") })]
	for _, p := range pages {
		if link := "docs/" + filepath.Base(p.path); p.path == filepath.Join(root, link) && !slices.Contains(links(readme), link) {
			t.Errorf("README.md has no link to %s", link)
		}
	}
}

func links(p page) (targets []string) {
	for link := range nodes[*ast.Link](p.tree) {
		targets = append(targets, string(link.Destination))
	}
	for image := range nodes[*ast.Image](p.tree) {
		targets = append(targets, string(image.Destination))
	}
	return targets
}

func brokenLinks(p page) (errs []error) {
	for _, link := range links(p) {
		if err := follow(p, link); err != nil {
			errs = append(errs, fmt.Errorf("%s: link to %s: %w", p.path, link, err))
		}
	}
	return errs
}

func follow(from page, link string) error {
	target, err := url.Parse(link)
	if err != nil || target.IsAbs() {
		return err
	}
	to := from
	if target.Path != "" {
		path := filepath.Join(filepath.Dir(from.path), target.Path)
		if _, err := os.Stat(path); err != nil || target.Fragment == "" {
			return err
		}
		source, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		to = parsePage(path, source)
	}
	if known := anchors(to); !slices.Contains(known, target.Fragment) {
		return fmt.Errorf("the page has only the anchors %v", known)
	}
	return nil
}

var notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)

// anchors names the headings as GitHub does.
func anchors(p page) (names []string) {
	for heading := range nodes[*ast.Heading](p.tree) {
		var title string
		for part := range nodes[*ast.Text](heading) {
			title += string(part.Value(p.source))
		}
		names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title), ""), " ", "-"))
	}
	return names
}
