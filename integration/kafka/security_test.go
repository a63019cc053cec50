package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/integration/brokers"
	"github.com/ferry/ferry/rpc"
)

type login struct {
	url   string
	token string
}

func (l login) options() []core.Option {
	if l.token == "" {
		return nil
	}
	return []core.Option{core.WithToken(func(context.Context) (string, error) { return l.token, nil })}
}

func urlAs(u brokers.User, addr string, options ...string) string {
	return with(fmt.Sprintf("kafka://%s:%s@%s", u.Name, u.Password, addr), options...)
}

func TestWaysIn(t *testing.T) {
	b := backend.Broker(t)
	sasl, secure, trust := b.Addr(brokers.SASL), b.Addr(brokers.SASLTLS), "tls_ca="+b.Certs.CA
	_, port, _ := net.SplitHostPort(b.Addr(brokers.Plain))
	for name, l := range map[string]login{
		"localhost":        {url: "kafka://localhost:" + port},
		"list":             {url: "kafka://127.0.0.1:" + port + ",localhost:" + port},
		"TLS":              {url: with("kafka://"+b.Addr(brokers.TLS), trust)},
		"mTLS":             {url: with("kafka://"+b.Addr(brokers.MTLS), trust, "tls_cert="+b.Certs.ClientCert, "tls_key="+b.Certs.ClientKey)},
		"PLAIN":            {url: urlAs(brokers.Admin, secure, trust, "sasl=plain")},
		"SCRAM-SHA-256":    {url: urlAs(brokers.Admin, sasl, "sasl=scram-sha-256")},
		"SCRAM by default": {url: urlAs(brokers.Admin, secure, trust)},
		"OAUTHBEARER":      {url: with("kafka://"+secure, trust), token: brokers.UnsecuredJWT(brokers.Admin)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			bus := s.openAt(l.url, l.options()...)
			s.publish(bus, core.Queue(s.name), text("hello"))
			s.holdsExactly(bus, core.Queue(s.name), "hello")
		})
	}
}

// Records travel past sarama, which would renew a login in time.
func TestAnExpiredLoginGoesUnnoticed(t *testing.T) {
	const lifetime = time.Second
	b, err := brokers.Start(t.Context(), brokers.Kafka, brokers.WithoutProxy(), brokers.WithConfig(fmt.Sprint("connections.max.reauth.ms=", lifetime.Milliseconds())))
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	bus, err := core.Open(ctx, urlAs(brokers.Admin, b.Addr(brokers.SASL), "sasl=plain"))
	must(t, err)
	defer func() { must(t, bus.Close(ctx)) }()
	sub, err := bus.Subscribe(ctx, core.Queue("jobs"))
	must(t, err)
	for i, began := 0, time.Now(); time.Since(began) < 4*lifetime; i++ {
		sent := &core.Message{Key: "k", ID: fmt.Sprint(i)}
		must(t, bus.Publish(ctx, core.Queue("jobs"), sent))
		d, err := sub.Receive(ctx)
		must(t, err)
		if d.Ack(); d.ID != sent.ID {
			t.Fatalf("got message %s, want %s", d.ID, sent.ID)
		}
	}
}

func TestWaysThatAreShut(t *testing.T) {
	b := backend.Broker(t)
	const secret = "Zq7secret"
	sasl, mutual, trust := b.Addr(brokers.SASL), "kafka://"+b.Addr(brokers.MTLS), "tls_ca="+b.Certs.CA
	wrong := brokers.User{Name: brokers.Admin.Name, Password: secret}
	for name, c := range map[string]struct {
		login
		says    string
		refused bool
	}{
		"wrong PLAIN password":  {login{url: urlAs(wrong, sasl, "sasl=plain")}, "sasl=plain", true},
		"wrong SCRAM password":  {login{url: urlAs(wrong, sasl)}, "sasl=scram-sha-512", true},
		"wrong token":           {login{url: "kafka://" + sasl, token: secret}, "sasl=oauthbearer", true},
		"untrusted server":      {login{url: with("kafka://"+b.Addr(brokers.TLS), "tls_ca="+b.Certs.UntrustedCA)}, "certificate", true},
		"no client certificate": {login{url: with(mutual, trust)}, "certificate", false},
		"untrusted client":      {login{url: with(mutual, trust, "tls_cert="+b.Certs.UntrustedClientCert, "tls_key="+b.Certs.UntrustedClientKey)}, "certificate", false},
		"no user":               {login{url: "kafka://" + sasl}, "a user", false},
		"no TLS":                {login{url: "kafka://" + b.Addr(brokers.TLS)}, "tls=true", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bus, err := core.Open(newScene(t).ctx, c.url, c.options()...)
			if err == nil {
				bus.Close(t.Context())
				t.Fatal("it opened")
			}
			if !strings.Contains(err.Error(), c.says) || strings.Contains(err.Error(), secret) || c.refused && !errors.Is(err, core.ErrRefused) {
				t.Errorf("got %v, want an error that mentions %q and no secret", err, c.says)
			}
		})
	}
}

func TestAUserWhoMayNotCreateTopics(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	limited := urlAs(brokers.Limited, backend.Broker(t).Addr(brokers.SASL), "namespace="+s.name)
	jobs := core.Queue("jobs")

	// An existing topic needs nothing else, not even a catalog.
	s.plain.create(t, s.name, 2)
	bus := s.openAt(limited)
	s.publish(bus, core.AttachQueue(s.name), text("attached"))
	s.holdsExactly(bus, core.AttachQueue(s.name), "attached")

	if err := bus.Publish(s.ctx, jobs, text("m")); !errors.Is(err, core.ErrRefused) || !strings.Contains(err.Error(), s.physical(bus, jobs)) {
		t.Errorf("publishing to a new queue: got %v, want a refusal that names its topic", err)
	}
	bus = s.openAt(with(limited, "topology=verify"))
	if err := bus.Declare(s.ctx, jobs); !errors.Is(err, core.ErrNotFound) {
		t.Fatalf("verifying: got %v, want ErrNotFound", err)
	}

	// The operator creates what the plan lists, and then everything works.
	attached := core.AttachTopic(s.name)
	plan, err := bus.Plan(jobs, core.Inbox(), attached.Group(s.name))
	must(t, err)
	for _, object := range plan {
		if object.Kind == "topic" && object.Name != s.name {
			var partitions int32
			_, err := fmt.Sscanf(object.Settings, "partitions=%d", &partitions)
			must(t, err)
			s.plain.create(t, object.Name, partitions, strings.Fields(strings.ReplaceAll(object.Settings, "=", " "))[2:]...)
		}
	}
	must(t, bus.Declare(s.ctx, attached.Group(s.name)))
	s.publish(bus, attached, text("for the group"))
	s.holdsExactly(bus, attached.Group(s.name), "for the group")

	serve := rpc.Serve(bus, echo)
	s.handle(bus, jobs, func(ctx context.Context, m *core.Message) error {
		if m.ReplyTo == "" {
			return errors.New("no")
		}
		return serve(ctx, m)
	}, core.Redelivery(core.Backoff{Attempts: 2, Initial: 1}))
	s.publish(bus, jobs, text("doomed"))
	if d := s.receive(s.subscribe(bus, core.DeadLetters(jobs))); string(d.Body) != "doomed" {
		t.Errorf("the dead letter is %q", d.Body)
	}
	caller, err := rpc.NewClient(s.ctx, bus)
	must(t, err)
	defer caller.Close(s.ctx)
	if reply, err := caller.Call(s.ctx, jobs, text("ping")); err != nil || string(reply.Body) != "ping" {
		t.Errorf("the call gave %v, %v", reply, err)
	}
}

func TestMissingRightsAreRefusals(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.plain.create(t, s.name, 1)
	bus := s.openAt(urlAs(brokers.Limited, backend.Broker(t).Addr(brokers.SASL)))
	must(t, s.plain.administer(func(admin sarama.ClusterAdmin) error {
		deny := func(operation sarama.AclOperation) *sarama.Acl {
			return &sarama.Acl{Principal: "User:" + brokers.Limited.Name, Host: "*", Operation: operation, PermissionType: sarama.AclPermissionDeny}
		}
		return admin.CreateACLs([]*sarama.ResourceAcls{{
			Resource: sarama.Resource{ResourceType: sarama.AclResourceTopic, ResourceName: s.name, ResourcePatternType: sarama.AclPatternLiteral},
			Acls:     []*sarama.Acl{deny(sarama.AclOperationRead), deny(sarama.AclOperationWrite)},
		}})
	}))
	queue := core.AttachQueue(s.name)
	eventually(t, "a refused publish", func() bool { return errors.Is(bus.Publish(s.ctx, queue, text("m")), core.ErrRefused) })
	for _, source := range []core.Source{queue, core.AttachTopic(s.name).Live()} {
		if _, err := bus.Subscribe(s.ctx, source); !errors.Is(err, core.ErrRefused) {
			t.Errorf("subscribing to %s: got %v, want ErrRefused", core.NameOf(source), err)
		}
	}
}
