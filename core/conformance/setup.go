package conformance

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/core"
)

var setupCases = []Case{
	newCase("config/unknown-scheme-or-option", unknownSchemeOrOption, 30),
	newCase("config/secrets-stay-hidden", secretsStayHidden, 30),
	newCase("config/host-names-and-lists", hostNamesAndLists, 30).needs(NeedsNetwork),
	newCase("config/tls-verifies-the-peer", tlsVerifiesThePeer, 30).needs(NeedsTLS),
	newCase("topology/verify-lists-what-is-missing", verifyListsWhatIsMissing, 31),
	newCase("topology/verify-uses-what-exists", verifyUsesWhatExists, 31),
	newCase("topology/attach-to-a-queue", attachToAQueue, 31),
	newCase("topology/attach-to-a-topic", attachToATopic, 31),
	newCase("topology/attach-creates-nothing", attachCreatesNothing, 31),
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

func verifyListsWhatIsMissing(t *T) {
	owner := t.Open()
	t.declare(owner, billing) // so that only the queue is missing
	bus := t.openAt(t.URL("topology=verify"))
	main := t.objects(bus, jobs)[0]
	for what, err := range map[string]error{
		"Subscribe": t.subscribeError(bus, jobs),
		"Declare":   bus.Declare(t.ctx, jobs),
		"Publish":   bus.Publish(t.ctx, jobs, msg("m")),
	} {
		t.is(what, err, core.ErrNotFound)
		missing, ok := errors.AsType[*core.MissingError](err)
		t.check(ok && slices.ContainsFunc(missing.Objects, func(o core.Object) bool { return o.Name == main.Name }),
			"%s: %v does not list %q", what, err, main.Name)
	}
	t.sameIDs("listed", t.listed(owner), []string{core.NameOf(orders), core.NameOf(billing)})
	t.is("attaching to it", t.subscribeError(owner, core.AttachQueue(main.Name)), core.ErrNotFound)
}

func verifyUsesWhatExists(t *T) {
	// Use makes the retries, delays and dead letters that verify also asks for.
	owner := t.Open()
	w := t.watch(owner, jobs, fail, tries(2))
	t.publish(owner, jobs, msg("dead"), delayed(msg("far off"), year-time.Minute))
	t.deadLetters(owner, jobs, 1)
	w.stop()

	bus := t.openAt(t.URL("topology=verify"))
	before := t.listed(owner)
	t.publish(bus, jobs, pair()...)
	t.watch(bus, jobs, failFirst(1), quickly).exactly("free", "keyed")
	t.sameIDs("listed", t.listed(owner), before)
}

// The other namespace stands for someone else, who owns the queue.
func attachToAQueue(t *T) {
	owner, bus := t.openAt(t.URL("namespace="+t.namespace+"-b")), t.Open()
	t.publish(owner, jobs, msg("from the owner"))
	attached := core.AttachQueue(t.objects(owner, jobs)[0].Name)
	msgs := series("m", 20, "k", "")
	t.publish(bus, attached, msgs...)
	w := t.watch(bus, attached, stumble, quickly)
	w.exactly(append(idsOf(msgs), "from the owner")...)
	w.serial()
	w.stop()
	t.holds(t.Open(), attached) // It keeps its place.
}

func attachToATopic(t *T) {
	owner, bus := t.openAt(t.URL("namespace="+t.namespace+"-b")), t.Open()
	owned := t.watch(owner, billing, nil)
	attached := core.AttachTopic(t.objects(owner, orders)[0].Name)
	live := t.watch(bus, attached.Live(), nil)
	t.publish(bus, attached, msg("from outside"))
	t.publish(owner, orders, msg("from the owner"))
	owned.await("from outside", "from the owner")
	live.await("from outside", "from the owner")
}

func attachCreatesNothing(t *T) {
	bus, absent := t.Open(), core.AttachQueue(t.namespace+"-absent")
	for range 2 {
		t.is("Subscribe", t.subscribeError(bus, absent), core.ErrNotFound)
		t.is("Publish", bus.Publish(t.ctx, absent, msg("m")), core.ErrNotFound)
	}
}
