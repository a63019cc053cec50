package conformance

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/ferry/ferry/core"
)

var configCases = []Case{
	newCase("config/unknown-scheme-or-option", unknownSchemeOrOption, 30),
	newCase("config/secrets-stay-hidden", secretsStayHidden, 30),
	newCase("config/host-names-and-lists", hostNamesAndLists, 30).needs(NeedsNetwork),
	newCase("config/tls-verifies-the-peer", tlsVerifiesThePeer, 30).needs(NeedsTLS),
}

func unknownSchemeOrOption(t *T) {
	for url, fix := range map[string]string{
		"nosuch://x":            t.suite.config.Scheme,
		t.URL("shrads=2"):       "shards",
		t.URL("shards=none"):    "shards",
		t.URL("topology=maybe"): "verify",
	} {
		err := t.openError(t.ctx, url)
		t.check(errors.Is(err, core.ErrInvalid) && strings.Contains(err.Error(), fix), "got %v, want an ErrInvalid that mentions %q", err, fix)
	}
}

func secretsStayHidden(t *T) {
	const head, tail = "Zq7secret", "Xw9secret"
	scheme := t.suite.config.Scheme
	urls := []string{"nosuch://user:" + head + "@host", "user:" + head + "@host", t.URL("shards=" + head)}
	if t.suite.has(NeedsNetwork) {
		server := t.listen(true)
		for _, between := range []string{"", "/", "?", "#", "%", "@"} {
			urls = append(urls, scheme+"://user:"+head+between+tail+"@"+server)
		}
	}
	var said strings.Builder
	for i, url := range urls {
		err := t.openError(t.within(300*time.Millisecond), url)
		t.check(err != nil, "bad URL %d was opened", i)
		fmt.Fprintf(&said, "%+v\n", err)
	}
	for line := range strings.Lines(said.String() + t.log.String()) {
		t.check(!strings.Contains(strings.ToLower(line), "zq7") && !strings.Contains(strings.ToLower(line), "xw9"), "a secret shows in %q", line)
	}
}

func hostNamesAndLists(t *T) {
	address := t.suite.config.Hosts[0]
	host, port, err := net.SplitHostPort(address)
	t.Must(err)
	forms := [][]string{{address}, {t.listen(true), address}}
	if host == "127.0.0.1" || host == "localhost" {
		forms = append(forms, []string{"localhost:" + port}, []string{"localhost:" + port, "127.0.0.1:" + port})
	}
	for _, hosts := range forms {
		bus := t.openAt(withHosts(t.URL(), hosts...))
		t.publish(bus, jobs, msg("m"))
		t.Must(bus.Close(t.ctx))
	}
	for _, hosts := range []string{address + ",", host + ":port", host + ":70000", address + ";" + address} {
		t.is("hosts "+hosts, t.openError(t.ctx, withHosts(t.URL(), hosts)), core.ErrInvalid)
	}
}

func tlsVerifiesThePeer(t *T) {
	url := t.scratch(t.suite.TLSURL)
	bus := t.openAt(url)
	t.publish(bus, jobs, pair()...)
	t.holds(bus, jobs, "free", "keyed")

	for what, err := range map[string]error{
		"an untrusted certificate": t.openError(t.ctx, url, core.WithTLS(&tls.Config{RootCAs: x509.NewCertPool()})),
		"another host's name":      t.openError(t.ctx, withOptions(url, "tls_server_name=other.invalid")),
	} {
		t.check(err != nil && strings.Contains(err.Error(), "certificate"), "%s: got %v, want an error about the certificate", what, err)
	}
}
