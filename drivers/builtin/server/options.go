package server

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin"
	"github.com/ferry/ferry/drivers/builtin/file"
)

// The defaults of [Options].
const (
	DefaultAddress        = "127.0.0.1:7744"
	DefaultMaxRequest     = 8 << 20
	DefaultMaxInFlight    = 256 << 20
	DefaultMaxConnections = 1024
)

const (
	// envelope is what a request may hold beside its largest body.
	envelope = 2 * driver.MaxOverhead
	// greetingTimeout is how long a new connection may take to say what it wants.
	greetingTimeout = 10 * time.Second
	// transferTimeout is how long an HTTP request or response may take to cross the network.
	transferTimeout = 30 * time.Second
)

// Options are the settings of a server. Only Dir is required.
type Options struct {
	// Dir is the store's folder.
	Dir string
	// Store replaces [file.DefaultOptions].
	Store *builtin.Options
	// Address is a "host:port". Without Tokens it must be a loopback one.
	Address string
	// Tokens admit clients. With none, every program on this machine may do anything.
	Tokens []Token
	// TLS, if not nil, is required of every connection.
	TLS *tls.Config

	// MaxRequest bounds one request, in bytes. The largest body is 64 KiB less.
	MaxRequest int
	// MaxInFlight bounds the bytes that have been received and not yet stored.
	// One connection may use a quarter of it, or else have a single request under way.
	MaxInFlight int
	// MaxConnections bounds the open connections. Further ones are closed at once.
	MaxConnections int

	Logger *slog.Logger
}

func (o Options) complete() (Options, error) {
	o.Store, o.Logger = cmp.Or(o.Store, new(file.DefaultOptions())), cmp.Or(o.Logger, slog.Default())
	o.Address, o.MaxConnections = cmp.Or(o.Address, DefaultAddress), cmp.Or(o.MaxConnections, DefaultMaxConnections)
	o.MaxRequest = cmp.Or(o.MaxRequest, DefaultMaxRequest)
	o.MaxInFlight = cmp.Or(o.MaxInFlight, max(DefaultMaxInFlight, o.MaxRequest))
	const least, most = driver.DefaultMaxBody + envelope, 256<<20 + envelope
	switch {
	case o.Dir == "":
		return o, fmt.Errorf("%w: the server needs a folder for its data", driver.ErrInvalid)
	case o.MaxRequest < least || o.MaxRequest > most:
		return o, fmt.Errorf("%w: the limit on a request must be from %d to %d bytes, not %d", driver.ErrInvalid, least, most, o.MaxRequest)
	case o.MaxInFlight < o.MaxRequest:
		return o, fmt.Errorf("%w: the limit on data in flight must be at least that on a request, %d bytes", driver.ErrInvalid, o.MaxRequest)
	case o.MaxConnections < 0:
		return o, fmt.Errorf("%w: the limit on connections is negative", driver.ErrInvalid)
	}
	if o.TLS != nil {
		o.TLS = o.TLS.Clone()
		// The first that a client knows wins, and only gRPC offers h2 alone.
		o.TLS.NextProtos = []string{"http/1.1", "h2"}
	}
	return o, nil
}

func (o Options) maxBody() int { return o.MaxRequest - envelope }
