package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/ferry/ferry/core"
)

const (
	defaultWait, maxWait   = time.Second, time.Minute
	defaultLease, maxLease = 30 * time.Second, 15 * time.Minute
	// A pull that has a message waits for gathering for each next, up to pullBytes.
	gathering, pullBytes = 2 * time.Millisecond, 4 << 20
	// pullIdle is how long a source's pullers keep their shards after the last pull.
	pullIdle   = 5 * time.Second
	maxPullers = 1024
)

// pulls gives messages to HTTP clients. All who pull from one source share a
// subscription, so the engine's rules hold among them and its other members.
type pulls struct {
	server *Server
	leases

	mu      sync.Mutex
	pullers map[pulled]*puller
}

type pulled struct {
	namespace string
	source    core.Source
}

type puller struct {
	// ready closes once sub or err is set.
	ready chan struct{}
	sub   *core.Subscription
	err   error

	// These are guarded by the lock of pulls.
	users    int
	lastUsed time.Time
}

func newPulls(s *Server) *pulls {
	return &pulls{server: s, leases: newLeases(s.metrics), pullers: map[pulled]*puller{}}
}

type pullRequest struct {
	From  string   `json:"from"`
	Max   int      `json:"max"`
	Wait  duration `json:"wait"`
	Lease duration `json:"lease"`
}

type delivery struct {
	Receipt string `json:"receipt"`
	Attempt int    `json:"attempt"`
	message
}

func (p *pulls) pull(ctx context.Context, c caller, req pullRequest) (any, error) {
	source, err := core.ParseSource(req.From)
	if err == nil {
		err = c.check(source)
	}
	wait, term := cmp.Or(time.Duration(req.Wait), defaultWait), cmp.Or(time.Duration(req.Lease), defaultLease)
	switch {
	case err != nil:
		return nil, err
	case req.From == "inbox" || strings.HasPrefix(strings.TrimPrefix(req.From, "attached-"), "live:"):
		return nil, fmt.Errorf("%w: only a queue or a group keeps messages between pulls", core.ErrInvalid)
	case req.Max < 0 || req.Max > maxList || wait > maxWait || term > maxLease:
		return nil, fmt.Errorf("%w request: max may be up to %d, wait up to %v and lease up to %v", core.ErrInvalid, maxList, maxWait, maxLease)
	}
	from := pulled{c.namespace, source}
	puller, err := p.join(from, c.bus)
	if err != nil {
		return nil, err
	}
	defer p.leave(puller)
	if <-puller.ready; puller.err != nil {
		return nil, puller.err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.server.consuming.ctx, cancel)()

	// Even the shortest wait lets a new subscription fetch.
	wait = max(wait, 50*time.Millisecond)
	var received []*core.Delivery
	for size := 0; len(received) < max(req.Max, 1) && size < pullBytes; wait = gathering {
		waiting, cancel := context.WithTimeout(ctx, wait)
		d, err := puller.sub.Receive(waiting)
		cancel()
		if err != nil {
			break
		}
		received, size = append(received, d), size+len(d.Body)
	}
	deliveries := make([]delivery, len(received))
	for i, d := range received {
		deliveries[i] = p.lend(from, d, term)
	}
	return map[string][]delivery{"messages": deliveries}, nil
}

func (p *pulls) join(from pulled, bus *core.Bus) (*puller, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	found := p.pullers[from]
	switch {
	case p.server.consuming.ctx.Err() != nil:
		return nil, errDraining
	case found != nil:
	case len(p.pullers) >= maxPullers:
		return nil, fmt.Errorf("%w: %d sources are being pulled from", errBusy, maxPullers)
	case !p.server.consuming.enter():
		return nil, errDraining
	default:
		found = &puller{ready: make(chan struct{})}
		p.pullers[from] = found
		go p.run(found, from, bus)
	}
	found.users++
	return found, nil
}

func (p *pulls) leave(puller *puller) {
	p.mu.Lock()
	defer p.mu.Unlock()
	puller.users--
	puller.lastUsed = time.Now()
}

// run keeps a subscription while it is pulled from, and then until its leases end.
func (p *pulls) run(puller *puller, from pulled, bus *core.Bus) {
	consuming := p.server.consuming.ctx
	defer p.server.consuming.leave()
	options := []core.SubscribeOption{core.Prefetch(maxList)}
	if _, isQueue := from.source.(core.Queue); !isQueue {
		options = append(options, core.StoredFilter())
	}
	puller.sub, puller.err = bus.Subscribe(consuming, from.source, options...)
	close(puller.ready)

	check := time.NewTicker(pullIdle / 10)
	defer check.Stop()
	for !p.retire(from, puller, puller.err != nil || consuming.Err() != nil) {
		select {
		case <-check.C:
		case <-consuming.Done():
		}
	}
	if puller.err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(p.server.serving.ctx, 2*maxLease)
	defer cancel()
	if err := puller.sub.Drain(ctx); err != nil && !errors.Is(err, context.Canceled) {
		p.server.options.Logger.Warn("ferry: cannot leave a source that was pulled from", "error", err)
	}
}

func (p *pulls) retire(from pulled, puller *puller, now bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !now && (puller.users > 0 || time.Since(puller.lastUsed) < pullIdle) {
		return false
	}
	delete(p.pullers, from)
	return true
}
