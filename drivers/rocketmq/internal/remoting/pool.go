package remoting

import (
	"context"
	"sync"

	"github.com/ferry/ferry/core/driver"
)

// Pool keeps one shared connection for each address.
type Pool struct {
	Dialer
	slots sync.Map // address to *slot
}

type slot struct {
	turn chan struct{} // guards conn, and is held while dialing
	conn *Conn
}

// Get returns the connection to an address, and dials if there is no live one.
func (p *Pool) Get(ctx context.Context, address string) (*Conn, error) {
	entry, ok := p.slots.Load(address)
	if !ok {
		entry, _ = p.slots.LoadOrStore(address, &slot{turn: make(chan struct{}, 1)})
	}
	s := entry.(*slot)
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, driver.NotSent(ctx.Err())
	}
	if s.conn != nil {
		if s.conn.alive.Err() == nil {
			return s.conn, nil
		}
		s.conn.Close()
	}
	var err error
	s.conn, err = p.Dial(ctx, address)
	return s.conn, err
}

// Close closes every connection. No Get may be running, or follow.
func (p *Pool) Close() {
	for _, entry := range p.slots.Range {
		if conn := entry.(*slot).conn; conn != nil {
			conn.Close()
		}
	}
}
