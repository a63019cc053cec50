package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
)

const (
	// answerTimeout is how long a broker has to answer, beyond any wait that it was asked for.
	answerTimeout = 15 * time.Second
	// idleTimeout is below the limits of brokers and of most load balancers.
	idleTimeout = 50 * time.Second
)

// pool keeps the connections that no request is using.
type pool struct {
	cfg  *driver.Config
	opts *options

	mu   sync.Mutex
	idle map[string][]*conn // by address, oldest first
}

// unreached is the failure of a request that never left.
type unreached struct{ error }

func (u unreached) Unwrap() error { return u.error }

// ask sends one request, which the broker may hold for up to wait. It must be
// safe to send twice: an idle connection may prove to be dead, and is replaced.
func ask[Request, Response any](ctx context.Context, p *pool, addr string, wait time.Duration,
	method func(*sarama.Broker, Request) (Response, error), request Request,
) (Response, error) {
	return askWithin(ctx, p, addr, wait+answerTimeout, method, request)
}

// askWithin is ask with a limit of the caller's, after which it returns errNoAnswer.
func askWithin[Request, Response any](ctx context.Context, p *pool, addr string, limit time.Duration,
	method func(*sarama.Broker, Request) (Response, error), request Request,
) (response Response, err error) {
	err = p.exchange(ctx, addr, limit, func(c *conn) (err error) {
		response, err = method(c.broker, request)
		return err
	})
	return response, err
}

// exchange lends a connection to one request.
func (p *pool) exchange(ctx context.Context, addr string, limit time.Duration, request func(*conn) error) error {
	if ctx.Err() != nil {
		return unreached{context.Cause(ctx)}
	}
	describe := func(err error) error {
		return classify(fmt.Errorf("kafka: broker %s: %w", addr, describeLogin(err, p.opts.mechanism)))
	}
	try := func(c *conn) error {
		if err := c.use(ctx, limit, func() error { return request(c) }); err != nil {
			return describe(err)
		}
		p.put(addr, c)
		return nil
	}

	idle := p.take(addr)
	if idle != nil {
		err := try(idle)
		if err == nil || ctx.Err() != nil {
			return err
		}
		p.drop(addr)
		if errors.Is(err, errNoAnswer) {
			return err
		}
	}
	fresh, err := dial(ctx, p.cfg, p.opts, addr)
	switch {
	case err == nil:
		err = try(fresh)
	case idle == nil:
		err = unreached{describe(err)}
	default:
		err = describe(err)
	}
	return err
}

func (p *pool) take(addr string) (c *conn) {
	p.mu.Lock()
	conns := p.idle[addr]
	old := 0
	for old < len(conns) && time.Since(conns[old].idleSince) > idleTimeout {
		old++
	}
	expired := slices.Clone(conns[:old])
	if conns = slices.Delete(conns, 0, old); len(conns) > 0 {
		c, conns = conns[len(conns)-1], conns[:len(conns)-1]
	}
	p.idle[addr] = conns
	p.mu.Unlock()
	closeAll(expired)
	return c
}

func (p *pool) put(addr string, c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.idleSince = time.Now()
	p.idle[addr] = append(p.idle[addr], c)
}

// drop closes the idle connections to a broker, which probably share one fate.
func (p *pool) drop(addr string) {
	p.mu.Lock()
	conns := p.idle[addr]
	delete(p.idle, addr)
	p.mu.Unlock()
	closeAll(conns)
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conns := range p.idle {
		closeAll(conns)
	}
	clear(p.idle)
}

func closeAll(conns []*conn) {
	for _, c := range conns {
		c.close()
	}
}
