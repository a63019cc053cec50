package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Trusted Types with no policy make the browser refuse innerHTML and its like.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func setPolicy(h http.Header) {
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Frame-Options", "DENY")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
}

// A guard keeps strangers and other sites out.
type guard struct {
	// Comparing digests hides the token's length too.
	tokenDigest [sha256.Size]byte
	hosts       []string
	origins     *http.CrossOriginProtection
}

func newGuard(opts Options) guard {
	g := guard{tokenDigest: sha256.Sum256([]byte(opts.Token)), hosts: []string{"localhost"}, origins: http.NewCrossOriginProtection()}
	for _, host := range opts.Hosts {
		g.hosts = append(g.hosts, hostname(host))
	}
	return g
}

func hostname(hostPort string) string {
	return strings.ToLower((&url.URL{Host: hostPort}).Hostname())
}

// checkHost stops DNS rebinding. That takes a name, so any IP address may pass.
func (g guard) checkHost(r *http.Request) error {
	name := hostname(r.Host)
	if _, err := netip.ParseAddr(name); err == nil || name != "" && slices.Contains(g.hosts, name) {
		return nil
	}
	return refuse(http.StatusForbidden, "the console does not answer to the name %q; use its IP address, or start it with that name allowed", name)
}

func (g guard) checkCaller(r *http.Request) error {
	if g.origins.Check(r) != nil {
		return refuse(http.StatusForbidden, "the console takes no calls from other sites")
	}
	token, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	digest := sha256.Sum256([]byte(token))
	if subtle.ConstantTimeCompare(digest[:], g.tokenDigest[:]) != 1 || !isBearer || token == "" {
		return refuse(http.StatusUnauthorized, "the token is missing or wrong")
	}
	return nil
}
