package activemq_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/ferry/ferry/core/driver"
	_ "github.com/ferry/ferry/drivers/activemq"
	"github.com/ferry/ferry/integration/brokers"
)

// patience bounds every wait of a test, on however busy a machine.
const patience = 2 * time.Minute

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func unique(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:10]) }

func urlOf(b *brokers.Broker, e brokers.Endpoint, options ...string) string {
	return "activemq://" + b.Addr(e) + "?" + strings.Join(options, "&")
}

func urlAs(u brokers.User, b *brokers.Broker, options ...string) string {
	return strings.Replace(urlOf(b, brokers.Plain, options...), "://", "://"+u.Name+":"+u.Password+"@", 1)
}

func openDriver(t *testing.T, url string) driver.Driver {
	t.Helper()
	cfg, err := driver.ParseURL(url)
	must(t, err)
	d, err := cfg.Open(testContext(t))
	must(t, err)
	t.Cleanup(func() { must(t, d.Close(context.Background())) })
	return d
}

func queueSource(name string) driver.Source {
	return driver.Source{Destination: driver.Destination{Kind: driver.Queue, Name: name}}
}

func topicSource(name, group string) driver.Source {
	return driver.Source{Destination: driver.Destination{Kind: driver.Topic, Name: name}, Group: group}
}

func declare(t *testing.T, d driver.Driver, spec driver.Spec, sources ...driver.Source) {
	t.Helper()
	for _, src := range sources {
		_, err := d.Declare(testContext(t), src, spec)
		must(t, err)
	}
}

// numbered makes records whose IDs count from 0.
func numbered(n, shard int) []*driver.Record {
	records := make([]*driver.Record, n)
	for i := range records {
		records[i] = &driver.Record{ID: strconv.Itoa(i), Shard: int32(shard), Body: []byte("body")}
	}
	return records
}

// member is a driver's member whose claims a test works by hand.
type member struct {
	ready  chan string
	claims chan driver.Claim
	gaps   chan error
	stop   chan struct{}
	done   chan struct{}
	err    error
}

func join(t *testing.T, d driver.Driver, src driver.Source, spec driver.Spec, window int) *member {
	t.Helper()
	m := &member{
		ready: make(chan string, 1), claims: make(chan driver.Claim, 64), gaps: make(chan error, 64),
		stop: make(chan struct{}), done: make(chan struct{}),
	}
	ctx := testContext(t)
	go func() {
		defer close(m.done)
		m.err = d.Consume(ctx, driver.Membership{Source: src, Spec: spec, Window: window, Stop: m.stop}, m)
	}()
	t.Cleanup(func() { <-m.done })
	select {
	case <-m.ready:
	case <-m.done:
		t.Fatalf("Consume ended before it was ready: %v", m.err)
	}
	return m
}

func (m *member) Ready(address string) { m.ready <- address }

func (m *member) Gap(reason error) { m.gaps <- reason }

func (m *member) Serve(c driver.Claim) {
	m.claims <- c
	select {
	case <-m.stop:
	case <-c.Revoked.Done():
	case <-c.Lost.Done():
	}
}

func (m *member) leave(t *testing.T) {
	t.Helper()
	close(m.stop)
	<-m.done
	must(t, m.err)
}

func fetch(t *testing.T, c driver.Claim, n int) []driver.Delivery {
	t.Helper()
	ctx := testContext(t)
	got := make([]driver.Delivery, n)
	for have := 0; have < n; {
		more, err := c.Feed.Fetch(ctx, got[have:])
		if err != nil {
			t.Fatalf("after %d of %d records: %v", have, n, err)
		}
		have += more
	}
	return got
}

func peekIDs(t *testing.T, d driver.Driver, src driver.Source, spec driver.Spec) []string {
	t.Helper()
	var ids []string
	must(t, d.Peek(testContext(t), src, spec, func(r *driver.Record) bool {
		ids = append(ids, r.ID)
		return true
	}))
	return ids
}

// dialPlain opens a session of go-amqp's alone. The caller closes the connection.
func dialPlain(ctx context.Context, address string) (*amqp.Conn, *amqp.Session, error) {
	conn, err := amqp.Dial(ctx, "amqp://"+address, &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()})
	if err != nil {
		return nil, nil, err
	}
	session, err := conn.NewSession(ctx, nil)
	if err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, session, nil
}

func sendPlain(ctx context.Context, address, to string, messages ...*amqp.Message) error {
	conn, session, err := dialPlain(ctx, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	sender, err := session.NewSender(ctx, to, nil)
	if err != nil {
		return err
	}
	for _, m := range messages {
		if err := sender.Send(ctx, m, nil); err != nil {
			return err
		}
	}
	return nil
}

func receivePlain(ctx context.Context, address, from string, n int) ([]*amqp.Message, error) {
	conn, session, err := dialPlain(ctx, address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	receiver, err := session.NewReceiver(ctx, from, nil)
	if err != nil {
		return nil, err
	}
	messages := make([]*amqp.Message, n)
	for i := range messages {
		if messages[i], err = receiver.Receive(ctx, nil); err != nil {
			return nil, fmt.Errorf("message %d of %d: %w", i+1, n, err)
		}
		if err := receiver.AcceptMessage(ctx, messages[i]); err != nil {
			return nil, err
		}
	}
	return messages, receiver.Close(ctx)
}
