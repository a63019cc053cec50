package remote_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net/url"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/conformance"
	"github.com/ferry/ferry/drivers/builtin/internal/servertest"
	_ "github.com/ferry/ferry/drivers/builtin/remote"
	"github.com/ferry/ferry/drivers/builtin/server"
	"github.com/ferry/ferry/middleware/outbox/outboxtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) {
	const token = "the-suite-may-do-anything"
	options := server.Options{Dir: t.TempDir(), Tokens: []server.Token{{Namespace: server.AllNamespaces, Secret: token}}}
	running := servertest.Start(t, options)
	options.Address = running.Addr().String()
	proxy := servertest.NewProxy(t, options.Address)

	// Servers of one process share the store of a folder. This one must let go of it for a restart.
	certificate, secureOptions := servertest.NewCertificate(t), options
	secureOptions.Address, secureOptions.TLS = "", &tls.Config{Certificates: []tls.Certificate{certificate.Pair}}
	secure := servertest.Start(t, secureOptions)

	at := func(address string) string { return "ferry://" + address + "?token=" + token }
	report := conformance.Test(t, conformance.Target{
		URL: at(options.Address), Extra: outboxtest.Cases(),
		TLSURL: at(secure.Addr().String()) + "&tls_ca=" + url.QueryEscape(certificate.CertFile),
		Proxy:  &conformance.Proxy{URL: at(proxy.Addr), Cut: proxy.Cut, Stall: proxy.Stall, Restore: proxy.Restore},
		Plain:  plain{address: options.Address, token: token},

		ShortTimeout: &conformance.ShortTimeout{After: 2 * time.Second, URL: at(options.Address) + "&session_timeout=2s"},
		Restart: func(context.Context) error {
			if err := errors.Join(servertest.Drop(secure), servertest.Drop(running)); err != nil {
				return err
			}
			running = servertest.Start(t, options)
			return nil
		},
		DropInbox: func(context.Context, string) error {
			proxy.Cut()
			proxy.Restore()
			return nil
		},
	})
	for _, result := range report.With(conformance.NotRun) {
		t.Errorf("%s was not run: %v", result.Case, result.Details)
	}
}

// plain is the HTTP API.
type plain struct{ address, token string }

type object = map[string]any

func (p plain) post(ctx context.Context, call string, queue core.Object, request, response any) error {
	namespace, _, _ := strings.Cut(queue.Settings, " ")
	return servertest.Post(ctx, "http://"+p.address+"/v1/"+call+"?"+namespace, p.token, request, response)
}

func (p plain) Write(ctx context.Context, queue core.Object, msgs ...conformance.PlainMessage) error {
	var list []object
	for _, m := range msgs {
		list = append(list, object{"body_base64": m.Body, "headers": m.Headers})
	}
	return p.post(ctx, "publish", queue, object{"to": "queue:" + queue.Name, "messages": list}, nil)
}

func (p plain) Read(ctx context.Context, queue core.Object, n int) (msgs []conformance.PlainMessage, err error) {
	for len(msgs) < n {
		var pulled struct {
			Messages []struct {
				Receipt, Body string
				Binary        []byte `json:"body_base64"`
				Headers       object
			}
		}
		if err := p.post(ctx, "pull", queue, object{"from": "queue:" + queue.Name, "max": n - len(msgs)}, &pulled); err != nil {
			return nil, err
		}
		for _, m := range pulled.Messages {
			msgs = append(msgs, conformance.PlainMessage{Body: append(m.Binary, m.Body...), Headers: m.Headers})
			if err := p.post(ctx, "ack", queue, object{"receipts": []string{m.Receipt}}, nil); err != nil {
				return nil, err
			}
		}
	}
	return msgs, nil
}
