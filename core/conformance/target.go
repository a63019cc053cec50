// Package conformance is Ferry's contract as runnable cases.
//
// [Test] runs them as subtests, and [Run] runs them from a program. Each case
// works in a scratch namespace of its own, and removes what it can afterwards.
package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
)

// Target is a backend under test. Only URL is required. A case whose fixture
// is nil is reported as not run.
type Target struct {
	// Name labels the report. The default is the URL's scheme.
	Name string
	// URL must lead every bus to the same broker: mem://name, not mem://.
	// A namespace in it becomes the prefix of the scratch namespaces.
	URL string
	// Options are passed to every Open.
	Options []core.Option
	// Parallel is how many cases run at once. The default is 8.
	Parallel int
	// Timeout bounds one case, or three times as much if it restarts the broker.
	// The default is 90 s.
	Timeout time.Duration
	// Extra cases run with the suite's own.
	Extra []Case

	// Proxy breaks connections.
	Proxy *Proxy
	// Restart kills the broker, and returns once it serves again from the same data.
	Restart func(context.Context) error
	// Plain is a client that knows nothing of Ferry.
	Plain PlainClient
	// ShortTimeout makes the broker impatient with its consumers.
	ShortTimeout *ShortTimeout
	// DropInbox removes from the broker whatever stands behind a reply address.
	// Where only a lost connection does that, it may cut and restore Proxy.
	DropInbox func(ctx context.Context, address string) error
	// TLSURL leads to the same broker over TLS, and names what it takes to trust it.
	TLSURL string
}

// Proxy is a TCP proxy in front of the broker.
type Proxy struct {
	// URL is like the target's, but all traffic of its clients crosses the proxy.
	URL string
	// Cut resets every connection, and each new one, until Restore.
	// Stall stops moving bytes and keeps the sockets open, until Restore.
	Cut, Stall, Restore func()
}

// ShortTimeout is a way to a short ack timeout or, on a broker that has none, a
// short session or idle timeout.
type ShortTimeout struct {
	// After is that timeout. A case waits for about twice as long.
	After time.Duration
	// URL replaces the target's, if it is not empty.
	URL string
	// Set, if not nil, turns the short timeout on and off at the broker.
	Set func(ctx context.Context, short bool) error
}

// PlainClient uses the broker's own client library. Its queue is the main object
// of a declared Ferry queue, as [core.Bus.Plan] names it.
type PlainClient interface {
	// Write stores messages that have no key and none of Ferry's headers. It
	// writes a header value that the broker has no type for as text.
	Write(ctx context.Context, queue core.Object, msgs ...PlainMessage) error
	// Read waits for the first n messages that were published with no key.
	Read(ctx context.Context, queue core.Object, n int) ([]PlainMessage, error)
}

// PlainMessage is a message as a [PlainClient] sees it.
type PlainMessage struct {
	Body []byte
	// Headers to Write are string, int64, bool, []any, map[string]any or nil.
	// Read gives text headers as string.
	Headers map[string]any
}

// Fixture names something that a case needs of its target.
type Fixture string

// The fixtures. Each is the [Target] field of that name, except for
// NeedsNetwork, which is a URL with a host.
const (
	NeedsProxy        Fixture = "proxy"
	NeedsRestart      Fixture = "restart"
	NeedsPlain        Fixture = "plain client"
	NeedsShortTimeout Fixture = "short timeout"
	NeedsDropInbox    Fixture = "drop inbox"
	NeedsTLS          Fixture = "TLS"
	NeedsNetwork      Fixture = "network"
)

// Case is one named check.
type Case struct {
	// Name is "topic/what-it-shows".
	Name string
	// Rules are the numbers of the contract's rules that it checks, if any.
	Rules []int
	Needs []Fixture
	// Alone keeps other cases from running meanwhile. It is for one that
	// disturbs the broker, counts goroutines or measures time.
	Alone bool
	Run   func(*T)
}

// suite is a checked target, with its defaults filled in.
type suite struct {
	Target
	config *driver.Config
}

func newSuite(target Target) (*suite, error) {
	config, err := driver.ParseURL(target.URL)
	switch {
	case err != nil:
		return nil, fmt.Errorf("conformance: %w", err)
	case config.Scheme == "mem" && config.Path == "":
		return nil, errors.New("conformance: mem:// is private to one bus; use mem://name")
	case config.Verify:
		return nil, errors.New("conformance: the cases create destinations; leave topology=verify out of the URL")
	case target.Parallel < 0 || target.Timeout < 0:
		return nil, errors.New("conformance: Parallel and Timeout may not be negative")
	}
	target.Name = cmp.Or(target.Name, config.Scheme)
	target.Parallel = cmp.Or(target.Parallel, 8)
	target.Timeout = cmp.Or(target.Timeout, 90*time.Second)
	return &suite{target, config}, nil
}

func (s *suite) has(f Fixture) bool {
	return map[Fixture]bool{
		NeedsProxy:        s.Proxy != nil,
		NeedsRestart:      s.Restart != nil,
		NeedsPlain:        s.Plain != nil,
		NeedsShortTimeout: s.ShortTimeout != nil,
		NeedsDropInbox:    s.DropInbox != nil,
		NeedsTLS:          s.TLSURL != "",
		NeedsNetwork:      len(s.config.Hosts) > 0,
	}[f]
}
