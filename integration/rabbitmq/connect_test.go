package rabbitmq_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/integration/brokers"
)

func TestVirtualHostsAreApart(t *testing.T) {
	r := newRig(t)
	queue := core.Queue(r.name("jobs"))
	first, second := r.open(), r.openURL(r.url(brokers.Admin, r.broker.Addr(brokers.Plain), brokers.SecondVHost))
	r.must(first.Publish(r.ctx, queue, &core.Message{ID: "first"}))
	r.roundTrip(second, queue)
	r.wantBacklog(second, queue, 0)
	r.wantIDs(r.subscribe(first, queue), "first")
}

// proxy puts a way to the broker on a new port.
func (r *rig) proxy() (*brokers.Proxy, string) {
	p := brokers.NewProxy()
	r.Cleanup(p.Close)
	address, err := p.Forward("127.0.0.1:0", r.broker.Addr(brokers.Plain))
	r.must(err)
	return p, address
}

func TestSeveralHosts(t *testing.T) {
	r := newRig(t)
	a, hostA := r.proxy()
	b, hostB := r.proxy()
	a.Cut()
	bus, queue := r.openURL(r.url(brokers.Admin, hostA+","+hostB, "")), core.Queue(r.name("jobs"))
	sub := r.subscribe(bus, queue)
	r.must(bus.Publish(r.ctx, queue, &core.Message{ID: "through b", Key: "k"}))
	r.wantIDs(sub, "through b")

	a.Restore()
	b.Cut()
	r.must(bus.Publish(r.ctx, queue, &core.Message{ID: "through a", Key: "k"}))
	for d := r.receive(sub); d.ID != "through a"; d = r.receive(sub) {
		d.Ack() // The cut may have lost the first ack.
	}
}

func TestSecuredWaysIn(t *testing.T) {
	r := newRig(t)
	host, certs := r.broker.Addr(brokers.TLS), r.broker.Certs
	amqps := strings.Replace(r.url(brokers.Admin, host, "", "shards=1", "tls_ca="+certs.CA), "amqp:", "amqps:", 1)
	r.roundTrip(r.openURL(amqps), core.Queue(r.name("tls")))

	// With no password, only the certificate can let this one in.
	mutual := fmt.Sprintf("amqps://%s?shards=1&auth=external&tls_ca=%s&tls_cert=%s&tls_key=%s", host, certs.CA, certs.ClientCert, certs.ClientKey)
	r.roundTrip(r.openURL(mutual), core.Queue(r.name("mtls")))

	token := core.WithToken(func(context.Context) (string, error) { return brokers.Admin.Password, nil })
	r.must(r.openURL(r.url(brokers.User{Name: brokers.Admin.Name}, r.broker.Addr(brokers.Plain), ""), token).Health(r.ctx))
}

func TestRefusedWaysIn(t *testing.T) {
	r := newRig(t)
	plain, secure, certs := r.broker.Addr(brokers.Plain), r.broker.Addr(brokers.TLS), r.broker.Certs
	for name, c := range map[string]struct{ url, cause string }{
		"wrong password":   {r.url(brokers.User{Name: brokers.Admin.Name, Password: "wrong-secret"}, plain, ""), "Login was refused"},
		"unknown vhost":    {r.url(brokers.Admin, plain, "nowhere"), "nowhere"},
		"untrusted server": {r.url(brokers.Admin, secure, "", "tls_ca="+certs.UntrustedCA), "certificate"},
		"wrong name":       {r.url(brokers.Admin, secure, "", "tls_ca="+certs.CA, "tls_server_name=other.invalid"), "other.invalid"},
		"TLS to plain":     {r.url(brokers.Admin, plain, "", "tls_ca="+certs.CA), "TLS"},
		"untrusted client": {
			r.url(brokers.Admin, secure, "", "auth=external", "tls_ca="+certs.CA, "tls_cert="+certs.UntrustedClientCert, "tls_key="+certs.UntrustedClientKey), "",
		},
	} {
		bus, err := core.Open(r.ctx, c.url)
		if err == nil {
			bus.Close(r.ctx)
		}
		if !errors.Is(err, core.ErrRefused) || !strings.Contains(err.Error(), c.cause) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestMoreChannelsThanOneConnectionAllows(t *testing.T) {
	r := newRig(t)
	r.ctl("eval", "application:set_env(rabbit, channel_max, 8).")
	defer r.ctl("eval", "application:set_env(rabbit, channel_max, 2047).")
	bus, queue := r.open("shards=20", "queue_type=classic"), core.Queue(r.name("wide"))
	sub := r.subscribe(bus, queue)
	var ids []string
	for i := range 100 {
		ids = append(ids, fmt.Sprint(i))
		r.must(bus.Publish(r.ctx, queue, &core.Message{ID: ids[i], Key: ids[i]}))
	}
	r.wantIDs(sub, ids...)
}

func TestTheDocumentedPermissionsSuffice(t *testing.T) {
	r := newRig(t)
	user, name := brokers.User{Name: r.name("app"), Password: "app-secret"}, r.name("orders")
	own := `^ferry\.|^` + name + `$`
	r.ctl("add_user", user.Name, user.Password)
	r.ctl("set_permissions", user.Name, own, own+`|^amq\.default$`, own)

	bus, topic := r.openAs(user), core.Topic(name)
	r.roundTrip(bus, core.Queue(name))
	r.subscribe(bus, core.Inbox())
	group, live := r.subscribe(bus, topic.Group("billing")), r.subscribe(bus, topic.Live())
	r.must(bus.Publish(r.ctx, topic, &core.Message{ID: "id", Key: "k"}))
	r.wantIDs(group, "id")
	r.wantIDs(live, "id")

	// A right to read lets it attach, so the broker refuses only the messages.
	r.ctl("set_permissions", user.Name, own, own, own)
	msgs, _ := numbered(100, func(int) string { return "" })
	err := r.openAs(user).Publish(r.ctx, core.AttachQueue(name), msgs...)
	failure, ok := errors.AsType[*core.PublishError](err)
	if !ok || slices.ContainsFunc(failure.Results, func(res core.PublishResult) bool { return res.Outcome != core.Refused }) {
		t.Errorf("publishing without the right to write: %v", err)
	}
}
