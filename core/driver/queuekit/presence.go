package queuekit

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/ferry/ferry/core/driver"
)

const (
	heartbeatInterval = time.Second
	// silenceLimit may be short, since a member that is wrongly thought dead
	// keeps the shards that it holds.
	silenceLimit = 4 * heartbeatInterval
	// goodbyeLimit is how long a member that has left waits for a broker that
	// is slow to take its goodbye. The others notice the silence anyway.
	goodbyeLimit = 2 * time.Second
)

// note is an announcement. On the wire it is its kind, then the member's ID.
type note struct {
	kind   byte
	member string
}

const (
	hello   = 'H' // asks the others for a heartbeat at once
	beat    = 'B'
	goodbye = 'G'

	maxNote = 64
)

func (n note) encode() []byte { return append([]byte{n.kind}, n.member...) }

func decodeNote(b []byte) (n note, ok bool) {
	if len(b) < 2 || len(b) > maxNote || b[0] != hello && b[0] != beat && b[0] != goodbye {
		return note{}, false
	}
	return note{b[0], string(b[1:])}, true
}

// presence speaks and listens on goroutines of its own, so that a broker that
// blocks publishers cannot hold up the session.
type presence struct {
	link   Link
	self   string
	log    *slog.Logger
	heard  chan note
	asked  chan struct{}
	silent chan struct{} // closes when speak has ended
}

func newPresence(link Link, self string, log *slog.Logger) *presence {
	return &presence{
		link: link, self: self, log: log,
		heard: make(chan note), asked: make(chan struct{}, 1), silent: make(chan struct{}),
	}
}

// speak says goodbye as soon as stop closes, so that the others already wait
// on each shard when this member lets go of it.
func (p *presence) speak(ctx context.Context, stop <-chan struct{}) {
	defer close(p.silent)
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	for kind := byte(hello); ; {
		err := p.link.Announce(ctx, note{kind, p.self}.encode())
		switch {
		case errors.Is(err, driver.ErrRefused):
			p.log.Warn("ferry: this member cannot announce itself, so it may get no shards", "error", err)
			return
		case kind == goodbye:
			return
		case err == nil:
			kind = beat
		}
		select {
		case <-ticker.C:
		case <-p.asked:
		case <-stop:
			kind = goodbye
		case <-ctx.Done():
			return
		}
	}
}

func (p *presence) listen(ctx context.Context, fail func(error)) {
	for {
		raw, err := p.link.Hear(ctx)
		if err != nil {
			if ctx.Err() == nil {
				fail(err)
			}
			return
		}
		n, ok := decodeNote(raw)
		if !ok || n.member == p.self {
			continue
		}
		if n.kind == hello {
			select {
			case p.asked <- struct{}{}:
			default:
			}
		}
		select {
		case p.heard <- n:
		case <-ctx.Done():
			return
		}
	}
}

func (p *presence) awaitGoodbye(ctx context.Context) {
	if p == nil {
		return
	}
	select {
	case <-p.silent:
	case <-time.After(goodbyeLimit):
	case <-ctx.Done():
	}
}
