package main

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"

	"github.com/ferry/ferry/cmd/ferry/internal/console"
	"github.com/ferry/ferry/drivers/builtin/server"
)

// mountConsole returns the link to the console, or "" if nobody could use it.
// Its buses reach attached names, so it takes only an operator's token.
func (f *serveFlags) mountConsole(srv *server.Server) string {
	host, _, _ := net.SplitHostPort(f.Address)
	link := url.URL{Scheme: "http", Host: net.JoinHostPort(cmp.Or(host, "localhost"), strconv.Itoa(srv.Addr().(*net.TCPAddr).Port)), Path: "/console/"}
	if f.TLS != nil {
		link.Scheme = "https"
	}
	c := &consoles{server: srv, options: console.Options{Hosts: append(f.consoleHosts, link.Host)}, handlers: map[string]http.Handler{}}
	switch operator := slices.IndexFunc(f.Tokens, func(t server.Token) bool { return t.Namespace == server.AllNamespaces }); {
	case operator >= 0:
		c.options.Token = f.Tokens[operator].Secret
	case len(f.Tokens) > 0:
		return ""
	default:
		// Only a token that the user did not choose is printed.
		c.options.Token = rand.Text()
		link.Fragment = "token=" + c.options.Token
	}
	srv.Handle("GET /{$}", http.RedirectHandler("/console/", http.StatusFound))
	srv.Handle("/console/", c)
	srv.Handle("/console/ns/{namespace}/", c)
	return link.String()
}

// consoles has a console for each namespace that is asked for.
type consoles struct {
	server  *server.Server
	options console.Options

	mu       sync.Mutex
	handlers map[string]http.Handler
}

func (c *consoles) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A stranger must not make the server open buses. Any console can serve the page's files, or refuse a call.
	namespace := ""
	got, want := sha256.Sum256([]byte(r.Header.Get("Authorization"))), sha256.Sum256([]byte("Bearer "+c.options.Token))
	if subtle.ConstantTimeCompare(got[:], want[:]) == 1 {
		namespace = r.PathValue("namespace")
	}
	bus, err := c.server.Bus(r.Context(), namespace)
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	c.mu.Lock()
	handler := c.handlers[namespace]
	if handler == nil {
		handler = console.New(bus, c.options)
		c.handlers[namespace] = handler
	}
	c.mu.Unlock()
	handler.ServeHTTP(w, r)
}
