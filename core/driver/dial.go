package driver

import (
	"context"
	"crypto/tls"
	"net"
	"time"
)

// DialTimeout bounds one attempt to reach one host, so that the next gets its turn.
const DialTimeout = 10 * time.Second

// Dial connects to a "host:port", with verified TLS if it is configured.
func (c *Config) Dial(ctx context.Context, address string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: DialTimeout}
	if c.TLS == nil {
		return dialer.DialContext(ctx, "tcp", address)
	}
	return (&tls.Dialer{NetDialer: dialer, Config: c.TLS}).DialContext(ctx, "tcp", address)
}
