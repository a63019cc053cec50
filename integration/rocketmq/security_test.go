package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/integration/brokers"
	"github.com/ferry/ferry/rpc"
)

func start(t *testing.T, opts ...brokers.Option) *brokers.Broker {
	t.Helper()
	b, err := brokers.Start(t.Context(), brokers.RocketMQ, append(opts, brokers.WithoutProxy())...)
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b
}

func TestStrictBroker(t *testing.T) {
	t.Parallel()
	b := start(t, brokers.WithACL(), brokers.WithClientCertRequired(),
		brokers.WithConfig("autoCreateSubscriptionGroup=false", "autoCreateTopicEnable=true", "maxMessageSize=100000"))
	as := func(user brokers.User, options ...string) string {
		u := url.URL{Scheme: "rocketmq", Host: b.Addr(brokers.Plain), RawQuery: strings.Join(options, "&")}
		if user.Name != "" {
			u.User = url.UserPassword(user.Name, user.Password)
		}
		return u.String()
	}
	certs := b.Certs
	ca, identity := "tls_ca="+certs.CA, "tls_cert="+certs.ClientCert+"&tls_key="+certs.ClientKey

	t.Run("keys and TLS", func(t *testing.T) {
		bus, ctx := open(t, as(brokers.Admin, ca, identity)), testContext(t)
		sub := subscribe(t, bus, core.Queue("secure"))
		must(t, bus.Publish(ctx, core.Queue("secure"), &core.Message{Headers: map[string]string{"größe": "✓"}, Body: []byte("alone")}))
		must(t, bus.Publish(ctx, core.Queue("secure"), text("a"), text("b"), text("c"), text("d"), text("e")))
		take(t, sub, 6)
	})

	t.Run("refused at Open", func(t *testing.T) {
		const secret = "Zq7-wrong-secret"
		for name, c := range map[string]struct{ url, says string }{
			"no keys":               {as(brokers.User{}), "username"},
			"wrong secret":          {as(brokers.User{Name: brokers.Admin.Name, Password: secret}), "signature"},
			"unknown access key":    {as(brokers.User{Name: "nobody", Password: secret}), "not found"},
			"untrusted certificate": {as(brokers.Admin, "tls_ca="+certs.UntrustedCA, identity), "certificate"},
			"system roots":          {as(brokers.Admin, "tls=true"), "certificate"},
			"another host's name":   {as(brokers.Admin, ca, identity, "tls_server_name=other.invalid"), "certificate"},
		} {
			_, err := core.Open(testContext(t), c.url)
			if said := fmt.Sprint(err); !errors.Is(err, core.ErrRefused) || !strings.Contains(said, c.says) ||
				strings.Contains(said, secret) || strings.Contains(said, brokers.Admin.Password) {
				t.Errorf("%s: got %v, want a refusal that mentions %q and no secret", name, err, c.says)
			}
		}
		for name, options := range map[string]string{
			"no client certificate":        ca,
			"untrusted client certificate": ca + "&tls_cert=" + certs.UntrustedClientCert + "&tls_key=" + certs.UntrustedClientKey,
		} {
			if bus, err := core.Open(testContext(t), as(brokers.Admin, options)); err == nil {
				t.Errorf("%s was accepted", name)
				must(t, bus.Close(testContext(t)))
			}
		}
	})

	t.Run("limited user", func(t *testing.T) {
		admin, limited, ctx := open(t, as(brokers.Admin)), open(t, as(brokers.Limited)), testContext(t)
		const service = core.Queue("service")
		must(t, admin.Declare(ctx, service))
		subscribe(t, admin, core.Inbox())

		router := core.NewRouter(limited)
		router.Handle(service, rpc.Serve(limited, echo))
		must(t, router.Start(ctx))
		client, err := rpc.NewClient(ctx, limited)
		must(t, err)
		defer client.Close(ctx)
		if reply, err := client.Call(ctx, service, text("ping")); err != nil || string(reply.Body) != "ping" {
			t.Errorf("got %v, %v", reply, err)
		}
		if err := limited.Publish(ctx, core.Queue("new"), text("m")); !errors.Is(err, core.ErrRefused) {
			t.Errorf("creating a topic: got %v, want a refusal", err)
		}
	})

	t.Run("low limit on size", func(t *testing.T) {
		bus, ctx := open(t, as(brokers.Admin)), testContext(t)
		const jobs = core.Queue("sizes")
		sized := func(n int) *core.Message { return &core.Message{Key: "k", Body: make([]byte, n)} }
		failure, ok := errors.AsType[*core.PublishError](bus.Publish(ctx, jobs, sized(60_000), sized(200_000), sized(60_001)))
		if !ok {
			t.Fatal("the large message was accepted")
		}
		for i, want := range []core.Outcome{core.Stored, core.Refused, core.Stored} {
			if got := failure.Results[i]; got.Outcome != want {
				t.Errorf("message %d: %v (%v), want %v", i, got.Outcome, got.Err, want)
			}
		}
		if got := take(t, subscribe(t, bus, jobs), 2); len(got[0].Body) != 60_000 || len(got[1].Body) != 60_001 {
			t.Error("the others did not arrive in order")
		}
	})

	t.Run("a send never creates its topic", func(t *testing.T) {
		bus, ctx := open(t, as(brokers.Admin)), testContext(t)
		must(t, bus.Publish(ctx, core.ReplyTo("ferry|gone:0:tag:"+brokers.RocketMQBrokerName), text("m")))
		must(t, bus.Publish(ctx, core.ReplyTo("gone"), text("m")))
		if topics := administer(t, b, "topicList"); strings.Contains(topics, "gone") {
			t.Errorf("the broker has:\n%s", topics)
		}
	})
}

func echo(_ context.Context, m *core.Message) (*core.Message, error) {
	return text(string(m.Body)), nil
}
