// Package suite runs the conformance suite on a real broker.
package suite

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/ferry/ferry/core/conformance"
	"github.com/ferry/ferry/integration/brokers"
	"github.com/ferry/ferry/middleware/outbox/outboxtest"
)

// ResultsVariable names the folder that receives a BACKEND.json for each run.
const ResultsVariable = "FERRY_RESULTS"

// Backend is the broker of one test package. It is started on first use.
type Backend struct {
	name string
	opts []brokers.Option

	once   sync.Once
	broker *brokers.Broker
	err    error
}

// New describes a backend by a name such as [brokers.Kafka]. It starts nothing.
func New(name string, opts ...brokers.Option) *Backend { return &Backend{name: name, opts: opts} }

// Main runs the package's tests, removes the broker, and returns the exit code.
func (b *Backend) Main(m *testing.M) int {
	code := m.Run()
	if b.broker != nil {
		if err := b.broker.Close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
	}
	return code
}

// Broker returns the package's container, starting it if need be, whatever the
// environment says.
func (b *Backend) Broker(t testing.TB) *brokers.Broker {
	t.Helper()
	// Not the test's context: the broker outlives the test that needs it first.
	b.once.Do(func() { b.broker, b.err = brokers.Start(context.Background(), b.name, b.opts...) })
	if b.err != nil {
		t.Fatal(b.err)
	}
	return b.broker
}

// URL returns FERRY_KAFKA_URL or its like if that is set, and else the container's URL.
func (b *Backend) URL(t testing.TB) string {
	t.Helper()
	if given := b.givenURL(); given != "" {
		return given
	}
	return b.Broker(t).URL
}

func (b *Backend) givenURL() string { return os.Getenv("FERRY_" + strings.ToUpper(b.name) + "_URL") }

// Run runs the demo and the suite as subtests of t. On a container it wires the proxy, restart
// and TLS fixtures, and fails if any case is not run. complete adds the driver's
// own fixtures; its broker is nil if the URL came from the environment.
func (b *Backend) Run(t *testing.T, complete func(*conformance.Target, *brokers.Broker)) {
	t.Helper()
	target, broker := b.target(t)
	complete(&target, broker)
	t.Run("demo", func(t *testing.T) { sameDemo(t, target.URL) })
	if report := Test(t, target); broker != nil {
		RequireAllRun(t, report)
	}
}

func (b *Backend) target(t *testing.T) (target conformance.Target, broker *brokers.Broker) {
	t.Helper()
	target = conformance.Target{Name: b.name, URL: b.URL(t)}
	if b.givenURL() == "" {
		broker = b.Broker(t)
		if err := wire(&target, broker); err != nil {
			t.Fatal(err)
		}
	}
	return target, broker
}

// Test runs the suite and the outbox's cases as subtests of t, and saves the report.
func Test(t *testing.T, target conformance.Target) conformance.Report {
	t.Helper()
	target.Extra = append(outboxtest.Cases(), target.Extra...)
	report := conformance.Test(t, target)
	if err := Save(report); err != nil {
		t.Error(err)
	}
	return report
}

// RequireAllRun fails the test for each case that lacked a fixture.
func RequireAllRun(t *testing.T, report conformance.Report) {
	t.Helper()
	for _, c := range report.With(conformance.NotRun) {
		t.Errorf("%s was not run: %s", c.Case, strings.Join(c.Details, "; "))
	}
}

func wire(target *conformance.Target, broker *brokers.Broker) error {
	target.Restart = broker.Restart
	if p := broker.Proxy; p != nil {
		target.Proxy = &conformance.Proxy{URL: broker.ProxiedURL, Cut: p.Cut, Stall: p.Stall, Restore: p.Restore}
	}
	secure, err := url.Parse(broker.URL)
	if err != nil {
		return err
	}
	options := secure.Query()
	options.Set("tls_ca", broker.Certs.CA)
	secure.Host, secure.RawQuery = broker.Addr(brokers.TLS), options.Encode()
	target.TLSURL = secure.String()
	return nil
}

// Save writes a report into the folder named by [ResultsVariable], if that is set.
func Save(report conformance.Report) error {
	folder := os.Getenv(ResultsVariable)
	if folder == "" {
		return nil
	}
	if !filepath.IsAbs(folder) {
		return fmt.Errorf("suite: %s must be an absolute path, since each test package runs in its own folder", ResultsVariable)
	}
	data, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, report.Target+".json"), data, 0o644)
}
