package rabbitmq

import (
	"context"
	"errors"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	// A live subscriber that falls further behind than this loses its oldest
	// messages, rather than filling the broker.
	maxLiveMessages = 100_000
	maxLiveBytes    = 256 << 20

	gapInterval = time.Second
)

var errFellBehind = errors.New("rabbitmq: the live subscriber fell behind, and its oldest messages were dropped")

// declareLive makes a live subscriber's queue. What it drops goes to overflow.
func (l *link) declareLive(ch *channel, queue, overflow string) error {
	if err := declarePrivate(ch, queue, amqp.Table{
		amqp.QueueMaxLenArg:         int32(maxLiveMessages),
		amqp.QueueMaxLenBytesArg:    int32(maxLiveBytes),
		"x-dead-letter-exchange":    amqp.DefaultExchange,
		"x-dead-letter-routing-key": overflow,
	}); err != nil {
		return err
	}
	for _, key := range bindingKeys(l.req.Spec.Subjects) {
		if err := ch.QueueBind(queue, key, l.rabbit.exchangeName(l.req.Source.Destination), false, nil); err != nil {
			return err
		}
	}
	return nil
}

// watchOverflow makes a queue of one message, and reports a gap whenever it has
// one. The broker has no other way to say that it dropped something.
func (l *link) watchOverflow(ctx context.Context) (queue string, err error) {
	queue = privateName("overflow")
	var dropped <-chan amqp.Delivery
	ch, err := l.rabbit.consuming.open(ctx, func(ch *channel) (err error) {
		if err = declarePrivate(ch, queue, amqp.Table{amqp.QueueMaxLenArg: int32(1)}); err == nil {
			dropped, err = subscribe(ch, queue, 1, nil)
		}
		return err
	})
	if err != nil {
		return "", err
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	l.stopWatching = func() {
		close(stop)
		<-stopped
		ch.discard()
	}
	go func() {
		defer close(stopped)
		for {
			select {
			case d, open := <-dropped:
				if !open {
					return
				}
				l.member.Gap(errFellBehind)
				select {
				case <-time.After(gapInterval):
					_ = d.Ack(false) // If it fails, dropped closes.
				case <-stop:
				}
			case <-stop:
				return
			}
		}
	}()
	return queue, nil
}
