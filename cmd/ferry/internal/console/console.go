// Package console is Ferry's web console: a page, and the API behind it, for
// looking at and mending the queues of any backend.
package console

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"

	"github.com/ferry/ferry/core"
)

// maxRequest leaves room for a body of the default limit, with some escaping.
const maxRequest = 2 << 20

//go:embed page
var page embed.FS

// The system's table of types is not used, since a wrong entry would stop a module from loading.
var assetTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Options say who may use a console.
type Options struct {
	// Token must come with every API call. The page reads it from a link that
	// ends in "#token=" and the token, query-escaped. An empty one admits nobody.
	Token string
	// Hosts are the names by which a browser may reach the console, besides
	// localhost and IP addresses. Ports are ignored.
	Hosts []string
}

type console struct {
	bus      *core.Bus
	guard    guard
	overview *overviewCache
	// tails holds a token for each live tail.
	tails chan struct{}
	calls map[string]http.HandlerFunc
}

// New returns the console of a bus. Mount it under any path that ends in a slash,
// stripped or not. It runs nothing outside a request. A live tail is a request
// that lasts until its context ends or the bus closes.
func New(bus *core.Bus, opts Options) http.Handler {
	c := &console{bus: bus, guard: newGuard(opts), overview: newOverviewCache(bus), tails: make(chan struct{}, maxTails)}
	c.calls = map[string]http.HandlerFunc{
		"overview": call(c.overview.get),
		"peek":     call(c.peek),
		"redrive":  call(c.redrive),
		"purge":    call(c.purge),
		"send":     call(c.send),
		"tail":     c.tail,
	}
	return c
}

// ServeHTTP routes by the last element of the path, so that the prefix does not matter.
func (c *console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setPolicy(w.Header())
	if err := c.guard.checkHost(r); err != nil {
		writeError(w, err)
		return
	}
	_, name := path.Split(r.URL.Path)
	handle, isCall := c.calls[name]
	if !isCall {
		serveAsset(w, r, name)
		return
	}
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		writeError(w, refuse(http.StatusMethodNotAllowed, "%s takes POST", name))
		return
	}
	if err := c.guard.checkCaller(r); err != nil {
		writeError(w, err)
		return
	}
	handle(w, r)
}

func serveAsset(w http.ResponseWriter, r *http.Request, name string) {
	if name == "" {
		name = "index.html"
	}
	content, err := page.ReadFile("page/" + name)
	switch {
	case err != nil:
		writeError(w, refuse(http.StatusNotFound, "no such page"))
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		writeError(w, refuse(http.StatusMethodNotAllowed, "a page takes GET"))
	default:
		w.Header().Set("Content-Type", assetTypes[path.Ext(name)])
		_, _ = w.Write(content)
	}
}

// call serves a function as JSON in and JSON out.
func call[In, Out any](f func(context.Context, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out Out
		err := readJSON(w, r, &in)
		if err == nil {
			out, err = f(r.Context(), in)
		}
		if err != nil {
			writeError(w, err)
			return
		}
		writeJSON(w, http.StatusOK, out)
	}
}

func readJSON(w http.ResponseWriter, r *http.Request, into any) error {
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequest))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil {
		// Only once the body is read to its end does the server notice a browser that leaves.
		if _, err = decoder.Token(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = errors.New("more follows the first value")
		}
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return refuse(http.StatusRequestEntityTooLarge, "the request is larger than %d MiB", maxRequest>>20)
	}
	return refuse(http.StatusBadRequest, "the request is not the expected JSON: %v", err)
}

func writeJSON(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(v)
}

// A refusal is the console's own no, as opposed to the bus's.
type refusal struct {
	status int
	reason string
}

func (r *refusal) Error() string { return r.reason }

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func writeError(w http.ResponseWriter, err error) {
	writeJSON(w, statusOf(err), map[string]string{"error": describe(err)})
}

func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	switch {
	case errors.Is(err, core.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, core.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, core.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, core.ErrInUse):
		return http.StatusConflict
	case errors.Is(err, context.DeadlineExceeded):
		return http.StatusGatewayTimeout
	}
	return http.StatusBadGateway
}

var wording = strings.NewReplacer("ferry: ", "", context.DeadlineExceeded.Error(), "no answer in time")

// describe words an error, which may quote a message, for the page.
func describe(err error) string {
	return wording.Replace(field(err.Error()).String())
}
