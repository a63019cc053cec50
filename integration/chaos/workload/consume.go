package workload

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/integration/chaos/history"
	"github.com/ferry/ferry/rpc"
)

var errPlanned = errors.New("planned failure")

// consume joins every source. Closing the bus leaves them.
func (w *worker) consume(ctx context.Context) error {
	pay, err := paymentHandler(ctx, w.db, w.log, w.act)
	if err != nil {
		return err
	}
	router := core.NewRouter(w.bus)
	backoff := core.Redelivery(core.Backoff{Attempts: attempts, Initial: 20 * time.Millisecond})
	for i, from := range sources {
		source := history.Source(i)
		if source == history.Payments {
			router.Handle(from, w.recorded(source, pay), backoff, core.Concurrency(2))
		} else {
			router.Handle(from, w.recorded(source, w.act), backoff)
		}
		router.Handle(core.DeadLetters(from), func(_ context.Context, m *core.Message) error {
			if p, intact := w.identify(source, m); intact {
				w.record(history.Event{Kind: history.DeadLettered, Source: source, Key: p.key, ID: p.id})
			}
			return nil
		})
	}
	router.Handle(echoes, rpc.Serve(w.bus, func(_ context.Context, m *core.Message) (*core.Message, error) {
		return &core.Message{Body: m.Body}, nil
	}))
	return router.Start(ctx)
}

// identify returns a message's plan, and records a message that differs from it.
func (w *worker) identify(source history.Source, m *core.Message) (p plan, intact bool) {
	p = planOf(w.Seed, idOf(m.Body))
	intact = m.ID == p.id.String() && m.Key == p.keyText() && bytes.Equal(m.Body, p.body) && (source == history.Payments) == (p.to == history.Payments)
	if !intact {
		w.log.Error("damaged message", "id", m.ID, "key", m.Key, "headers", m.Headers, "body", m.Body)
		w.record(history.Event{Kind: history.Damaged, Source: source, Key: p.key, ID: p.id})
	}
	return p, intact
}

// recorded writes the outcome of each call of h to the history, before Ferry learns of it.
func (w *worker) recorded(source history.Source, h core.Handler) core.Handler {
	return func(ctx context.Context, m *core.Message) error {
		begun := time.Now()
		p, intact := w.identify(source, m)
		if !intact {
			return nil
		}
		e := history.Event{Kind: history.Failed, Source: source, Lane: p.lane(), Key: p.key, ID: p.id, Ref: begun.UnixNano()}
		defer func() { w.record(e) }() // h may panic.
		if p.key != 0 && source != history.Payments {
			// It ignores ctx, as the worst handlers do.
			time.Sleep(time.Until(time.Unix(0, w.lingerUntil.Swap(0))))
		}
		err := h(ctx, m)
		if err == nil {
			e.Kind = history.Handled
		} else if core.IsPermanent(err) || m.Attempt >= attempts && !core.IsPostponed(err) {
			e.Kind = history.GaveUp
		}
		return err
	}
}

// act gives a message its fate.
func (w *worker) act(_ context.Context, m *core.Message) error {
	switch fate := planOf(w.Seed, idOf(m.Body)).fate; {
	case fate == failsPermanently:
		return core.Permanent(errPlanned)
	case fate == failsAlways, fate == failsOnce && m.Attempt == 1:
		return errPlanned
	case fate == panicsOnce && m.Attempt == 1:
		panic(errPlanned)
	}
	return nil
}
