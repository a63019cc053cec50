// Package builtin_test runs the conformance suite on the built-in broker. It needs no Docker.
package builtin_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ferry/ferry/core/conformance"
	_ "github.com/ferry/ferry/drivers/builtin/file"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
	_ "github.com/ferry/ferry/drivers/builtin/remote"
	"github.com/ferry/ferry/integration/brokers"
	"github.com/ferry/ferry/integration/internal/program"
	"github.com/ferry/ferry/integration/suite"
)

func TestMem(t *testing.T) {
	suite.Test(t, conformance.Target{URL: "mem://conformance", Parallel: 16})
}

func TestFile(t *testing.T) { suite.Test(t, conformance.Target{URL: "file://" + t.TempDir()}) }

// TestFerry runs on the real binary, with TLS and a token.
func TestFerry(t *testing.T) {
	const token = "the-suite-may-do-anything"
	t.Setenv("FERRY_SERVE_TOKENS", "* "+token)
	cert, key, client := newCertificate(t)
	server := program.Build(t).Serve(t, "--tls-cert", cert, "--tls-key", key)
	proxy := brokers.NewProxy()
	defer proxy.Close()
	proxied, err := proxy.Forward("127.0.0.1:0", server.Addr)
	must(t, err)

	at := func(address string) string {
		return "ferry://" + address + "?" + url.Values{"token": {token}, "tls_ca": {cert}}.Encode()
	}
	suite.RequireAllRun(t, suite.Test(t, conformance.Target{
		URL: at(server.Addr), TLSURL: at(server.Addr), Restart: server.Restart,
		Proxy: &conformance.Proxy{URL: at(proxied), Cut: proxy.Cut, Stall: proxy.Stall, Restore: proxy.Restore},
		Plain: plain{client: client, address: server.Addr, token: token},

		ShortTimeout: &conformance.ShortTimeout{After: 2 * time.Second, URL: at(server.Addr) + "&session_timeout=2s"},
		DropInbox: func(context.Context, string) error {
			proxy.Cut()
			proxy.Restore()
			return nil
		},
	}))
}

// newCertificate writes a self-signed one for loopback, and returns a client that trusts it.
func newCertificate(t *testing.T) (certFile, keyFile string, _ *http.Client) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	write := func(kind string, der []byte, err error) (path string, text []byte) {
		must(t, err)
		path, text = filepath.Join(t.TempDir(), "file.pem"), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
		must(t, os.WriteFile(path, text, 0o600))
		return path, text
	}
	der, err := x509.MarshalPKCS8PrivateKey(private)
	keyFile, _ = write("PRIVATE KEY", der, err)
	der, err = x509.CreateCertificate(rand.Reader, template, template, public, private)
	certFile, text := write("CERTIFICATE", der, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(text)
	// An idle connection would count as a leak.
	return certFile, keyFile, &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
