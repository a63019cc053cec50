package watermill

import (
	"context"
	"log/slog"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/ferry/ferry/core"
)

// Consume runs a Ferry handler on a topic of any Watermill Pub/Sub, until ctx ends
// or the subscriber is closed. It returns once it has subscribed, and done closes
// after the last handler has returned.
//
// Nil acks a message. Any error or panic is logged, and nacks it after 100 ms.
// Order, concurrency and redelivery are the Pub/Sub's own, and Attempt is always 1.
//
// The name tells this consumer from the topic's others, as a group's name does:
// the handler's [core.SourceFrom], by which dedup goes, is that group.
func Consume(ctx context.Context, sub message.Subscriber, topic, name string, h core.Handler) (done <-chan struct{}, err error) {
	msgs, err := sub.Subscribe(ctx, topic)
	if err != nil {
		return nil, err
	}
	from, h := core.Topic(topic).Group(name), core.Recover(h)
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		var handlers sync.WaitGroup
		for msg := range msgs {
			handlers.Go(func() { handle(ctx, from, msg, h) })
		}
		handlers.Wait()
	}()
	return finished, nil
}

func handle(ctx context.Context, from core.Source, msg *message.Message, h core.Handler) {
	defer msg.Nack()                // It does nothing after an Ack.
	m := fromWatermill(msg).Clone() // A Pub/Sub may share the body among subscribers.
	m.Attempt = 1
	err := h(core.WithSource(msg.Context(), from), m)
	if err == nil {
		msg.Ack()
		return
	}
	slog.WarnContext(ctx, "ferry: handler failed; nacking", "source", core.NameOf(from), "id", msg.UUID, "error", err)
	_ = pause(ctx, nackWait) // Some Pub/Subs redeliver at once. A shutdown need not wait.
}
