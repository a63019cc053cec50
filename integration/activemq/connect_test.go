package activemq_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/integration/brokers"
)

func TestSecuredWaysIn(t *testing.T) {
	t.Parallel()
	b := backend.Broker(t)
	trust := "tls_ca=" + b.Certs.CA
	for name, url := range map[string]string{
		"password":           urlAs(brokers.Admin, b),
		"TLS":                urlOf(b, brokers.TLS, trust),
		"client certificate": urlOf(b, brokers.MTLS, trust, "tls_cert="+b.Certs.ClientCert, "tls_key="+b.Certs.ClientKey),
	} {
		t.Run(name, func(t *testing.T) { roundTrip(t, openBus(t, url), core.Queue(unique("secured"))) })
	}
}

func TestOpenSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	b := backend.Broker(t)
	const password, connector = "not-the-secret", `<transportConnector name="amqp"`
	for name, c := range map[string]struct {
		url, hint string
		refused   bool
	}{
		"wrong password":        {urlAs(brokers.User{Name: brokers.Admin.Name, Password: password}, b), "user and password", true},
		"untrusted certificate": {urlOf(b, brokers.TLS, "tls_ca="+b.Certs.UntrustedCA), "unknown authority", true},
		"system roots":          {urlOf(b, brokers.TLS, "tls=true"), "unknown authority", true},
		"wrong server name":     {urlOf(b, brokers.TLS, "tls_ca="+b.Certs.CA, "tls_server_name=other.invalid"), "other.invalid", true},
		"no client certificate": {urlOf(b, brokers.MTLS, "tls_ca="+b.Certs.CA), "certificate", true},
		"no TLS on a TLS port":  {urlOf(b, brokers.TLS), "tls=true", false},
		"TLS on a plain port":   {urlOf(b, brokers.Plain, "tls_ca="+b.Certs.CA), "amqp+ssl", false},
		"OpenWire port":         {urlOf(b, brokers.OpenWire), connector, false},
	} {
		t.Run(name, func(t *testing.T) {
			bus, err := core.Open(testContext(t), c.url)
			if err == nil {
				bus.Close(testContext(t))
				t.Fatal("Open succeeded")
			}
			if !strings.Contains(err.Error(), c.hint) || strings.Contains(err.Error(), password) || errors.Is(err, core.ErrRefused) != c.refused {
				t.Errorf("got %q, want %q in it, and refused to be %v", err, c.hint, c.refused)
			}
		})
	}
}

func TestUserWhoMayNotCreate(t *testing.T) {
	t.Parallel()
	ctx, b := testContext(t), backend.Broker(t)
	namespace := "namespace=" + unique("limited")
	queue, topic := core.Queue("jobs"), core.Topic("orders")
	limited := openBus(t, urlAs(brokers.Limited, b, namespace))
	if _, err := limited.Subscribe(ctx, queue); !errors.Is(err, core.ErrRefused) {
		t.Errorf("Subscribe: got %v, want ErrRefused", err)
	}
	if err := limited.Publish(ctx, queue, &core.Message{}); !errors.Is(err, core.ErrRefused) {
		t.Errorf("Publish: got %v, want ErrRefused", err)
	}

	admin := openBus(t, urlAs(brokers.Admin, b, namespace))
	must(t, admin.Declare(ctx, queue, topic.Group("billing")))
	roundTrip(t, limited, queue)
	sub := subscribe(t, limited, topic.Group("billing"))
	must(t, limited.Publish(ctx, topic, &core.Message{Key: "k", Body: []byte("paid")}))
	expectBody(t, sub, "paid")
}

// Two proxies stand for the members of a pair that share one store, of which one serves at a time.
func TestFailoverAcrossHosts(t *testing.T) {
	t.Parallel()
	ctx, b := testContext(t), backend.Broker(t)
	var hosts []string
	var proxies []*brokers.Proxy
	for range 2 {
		p := brokers.NewProxy()
		t.Cleanup(p.Close)
		host, err := p.Forward("127.0.0.1:0", b.Addr(brokers.Plain))
		must(t, err)
		hosts, proxies = append(hosts, host), append(proxies, p)
	}
	proxies[0].Cut()
	bus, queue := openBus(t, "activemq://"+strings.Join(hosts, ",")), core.Queue(unique("failover"))
	sub := subscribe(t, bus, queue)
	for turn, body := range []string{"second host", "first host", "second again"} {
		must(t, bus.Publish(ctx, queue, &core.Message{Key: "k", Body: []byte(body)}))
		for string(take(t, sub).Body) != body {
			t.Log("a message was repeated after the cut")
		}
		proxies[turn%2].Restore()
		proxies[(turn+1)%2].Cut()
	}
}
