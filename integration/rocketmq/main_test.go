package rocketmq

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/rocketmq"
	"github.com/ferry/ferry/integration/brokers"
	"github.com/ferry/ferry/integration/suite"
)

var backend = suite.New(brokers.RocketMQ, options()...)

func options() []brokers.Option {
	opts := []brokers.Option{brokers.WithConfig(
		"cleanResourceInterval=500",
		// These do nothing until a test makes the broker wait for a replica.
		"inSyncReplicas=2", "slaveTimeout=100",
	)}
	if os.Getenv("FERRY_STOCK") != "" {
		opts = append(opts, brokers.WithStockSettings())
	}
	return opts
}

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		os.Exit(playRole(role))
	}
	code := backend.Main(m)
	if err := goleak.Find(
		// Importing the library's consumer starts this one.
		goleak.IgnoreTopFunction("github.com/patrickmn/go-cache.(*janitor).Run"),
		// Docker's client keeps idle connections.
		goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"), goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"),
	); err != nil && code == 0 {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func unique(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }

// scratch returns the URL of a fresh namespace.
func scratch(b *brokers.Broker, options ...string) string {
	return b.URL + "?" + strings.Join(append(options, "namespace="+unique("ns")), "&")
}

func open(t *testing.T, url string) *core.Bus {
	t.Helper()
	bus, err := core.Open(testContext(t), url)
	must(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		_ = bus.Close(ctx) // Some tests leave their broker out of reach.
	})
	return bus
}

func subscribe(t *testing.T, bus *core.Bus, from core.Source, opts ...core.SubscribeOption) *core.Subscription {
	t.Helper()
	sub, err := bus.Subscribe(testContext(t), from, opts...)
	must(t, err)
	return sub
}

// take receives and acks n messages.
func take(t *testing.T, sub *core.Subscription, n int) []*core.Message {
	t.Helper()
	ctx := testContext(t)
	var got []*core.Message
	for range n {
		d, err := sub.Receive(ctx)
		if err != nil {
			t.Fatalf("after %d of %d messages: %v", len(got), n, err)
		}
		got = append(got, d.Message)
		d.Ack()
	}
	return got
}

func text(body string) *core.Message { return &core.Message{Body: []byte(body)} }

// physical returns the name of a resource's main object.
func physical(t *testing.T, bus *core.Bus, r core.Resource) string {
	t.Helper()
	objects, err := bus.Plan(r)
	must(t, err)
	return objects[0].Name
}

// mqadmin runs the broker's own tool, which shows a failure only in its output.
func mqadmin(ctx context.Context, b *brokers.Broker, args ...string) (string, error) {
	const script = `home=$(mktemp -d) && mkdir "$home/conf" && printf 'accessKey: %s\nsecretKey: %s\n' "$1" "$2" >"$home/conf/tools.yml" &&
		exec java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -cp "$ROCKETMQ_HOME/lib/*" -Drocketmq.home.dir="$home" -Duser.home="$home" \
		-Drocketmq.namesrv.addr=127.0.0.1:9876 org.apache.rocketmq.tools.command.MQAdminStartup "${@:3}" 2>&1`
	out, err := b.Exec(ctx, append([]string{"bash", "-c", script, "mqadmin", brokers.Admin.Name, brokers.Admin.Password}, args...)...)
	if err == nil && strings.Contains(out, "Exception") {
		err = fmt.Errorf("mqadmin %s: %s", args[0], out)
	}
	return out, err
}

func administer(t *testing.T, b *brokers.Broker, args ...string) string {
	t.Helper()
	out, err := mqadmin(testContext(t), b, args...)
	must(t, err)
	return out
}

func until(t *testing.T, what string, done func() bool) {
	t.Helper()
	ctx := testContext(t)
	for !done() {
		select {
		case <-ctx.Done():
			t.Fatalf("gave up waiting for %s", what)
		case <-time.After(50 * time.Millisecond):
		}
	}
}
