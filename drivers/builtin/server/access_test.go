package server_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/drivers/builtin/internal/servertest"
	"github.com/ferry/ferry/drivers/builtin/server"
)

const operator, shop, lab = "the-operators-token", "the-token-of-the-shop", "the-token-of-the-lab"

var tokens = []server.Token{{Namespace: "*", Secret: operator}, {Namespace: "shop", Secret: shop}, {Namespace: "lab", Secret: lab}}

func TestTokensAreScoped(t *testing.T) {
	r := newRig(t, server.Options{Tokens: tokens})
	for _, query := range []string{"", "token=" + shop + "x", "token=" + shop, "namespace=lab&token=" + shop} {
		if _, err := r.dial(query); !errors.Is(err, core.ErrRefused) || strings.Contains(err.Error(), shop) {
			t.Errorf("%q: got %v, want a refusal that shows no token", query, err)
		}
	}
	root := r.open("token=" + operator)
	r.must(root.Publish(r.ctx, jobs, &core.Message{ID: "root"}))
	scoped := r.open("namespace=shop", core.WithToken(func(context.Context) (string, error) { return shop, nil }))
	r.must(scoped.Publish(r.ctx, jobs, &core.Message{ID: "shop"}))

	attached := core.AttachQueue("jobs")
	_, subscribeErr := scoped.Subscribe(r.ctx, attached)
	_, peekErr := scoped.Peek(r.ctx, attached, 1)
	_, inspectErr := scoped.Inspect(r.ctx, attached)
	for _, err := range []error{subscribeErr, peekErr, inspectErr, scoped.Publish(r.ctx, attached, &core.Message{}), scoped.Purge(r.ctx, attached)} {
		r.fails(err, "outside the token's namespace")
	}
	if got := r.receive(r.subscribe(r.open("namespace=shop&token="+operator), attached)).ID; got != "root" {
		t.Errorf("the operator got %q from the attached queue", got)
	}

	post := func(call, token string, request, response any) error {
		return servertest.Post(r.ctx, "http://"+r.address+"/v1/"+call, token, request, response)
	}
	r.hasStatus(http.StatusUnauthorized, post("pull?namespace=shop", "", `{"from":"queue:jobs"}`, nil))
	r.hasStatus(http.StatusForbidden, post("pull", shop, `{"from":"queue:jobs"}`, nil))
	r.hasStatus(http.StatusForbidden, post("pull?namespace=shop", lab, `{"from":"queue:jobs"}`, nil))
	r.hasStatus(http.StatusForbidden, post("pull?namespace=shop", shop, `{"from":"attached-queue:jobs"}`, nil))
	for _, to := range []string{"attached-queue:jobs", "dead:attached-queue:jobs"} {
		r.hasStatus(http.StatusForbidden, post("publish?namespace=shop", shop, `{"to":"`+to+`","messages":[{}]}`, nil))
	}
	var got pulled
	r.must(post("pull?namespace=shop", shop, `{"from":"queue:jobs","wait":"1m"}`, &got))
	if len(got.Messages) != 1 || got.Messages[0].ID != "shop" {
		t.Fatalf("pulled %+v", got)
	}
	r.hasStatus(http.StatusGone, post("ack?namespace=lab", lab, got.Messages[0].receipts(), nil))
	r.must(post("ack?namespace=shop", shop, got.Messages[0].receipts(), nil))

	_, err := r.get("/metrics")
	r.hasStatus(http.StatusUnauthorized, err)
	_, err = r.get("/healthz")
	r.must(err)
}

func TestParseTokens(t *testing.T) {
	got, err := server.ParseTokens("# who\r\n\r\n* " + operator + "\r\n  shop\t" + shop)
	if err != nil || len(got) != 2 || got[0] != tokens[0] || got[1] != tokens[1] {
		t.Errorf("got %v, %v", got, err)
	}
	for _, text := range []string{"", "secret-with-no-namespace", "shop secret", "secret/in/the/wrong/place shop", "a b secret"} {
		if _, err := server.ParseTokens(text); !errors.Is(err, core.ErrInvalid) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestWebPagesAreKeptOut(t *testing.T) {
	r := newRig(t, server.Options{})
	publish := func(change func(*http.Request)) error {
		req, err := http.NewRequestWithContext(r.ctx, http.MethodPost, "http://"+r.address+"/v1/publish", strings.NewReader(`{"to":"queue:jobs","messages":[{}]}`))
		r.must(err)
		req.Header.Set("Content-Type", "application/json")
		change(req)
		_, err = servertest.Do(req)
		return err
	}
	r.hasStatus(http.StatusForbidden, publish(func(req *http.Request) { req.Host = "rebound.example" }))
	r.hasStatus(http.StatusForbidden, publish(func(req *http.Request) { req.Header.Set("Origin", "http://site.example") }))
	r.hasStatus(http.StatusUnsupportedMediaType, publish(func(req *http.Request) { req.Header.Set("Content-Type", "text/plain") }))
	r.must(publish(func(req *http.Request) { req.Host = "localhost:7744" }))
	r.awaitMetric("ferry_published_total 1")
}

func TestMutualTLS(t *testing.T) {
	own, client, stranger := servertest.NewCertificate(t), servertest.NewCertificate(t), servertest.NewCertificate(t)
	r := newRig(t, server.Options{TLS: &tls.Config{
		Certificates: []tls.Certificate{own.Pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: client.Pool,
	}})
	as := func(c servertest.Certificate) string {
		return url.Values{"tls_ca": {own.CertFile}, "tls_cert": {c.CertFile}, "tls_key": {c.KeyFile}}.Encode()
	}
	r.must(r.open(as(client)).Publish(r.ctx, jobs, &core.Message{}))
	for _, query := range []string{"", "tls_ca=" + url.QueryEscape(own.CertFile), as(stranger)} {
		_, err := r.dial(query)
		r.fails(err, "certificate")
	}

	// A browser or curl offers HTTP/2 as well, and must not be taken for gRPC.
	web := http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: own.Pool, Certificates: []tls.Certificate{client.Pair}}, ForceAttemptHTTP2: true, DisableKeepAlives: true,
	}}
	resp, err := web.Get("https://" + r.address + "/healthz")
	r.must(err)
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		t.Errorf("health is %s", resp.Status)
	}
}
