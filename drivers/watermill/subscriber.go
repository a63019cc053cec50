package watermill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/ferry/ferry/core"
)

// nackWait is the pause before a nacked message comes again, as in watermill-kafka.
const nackWait = 100 * time.Millisecond

const maxConcurrency = 1 << 16

// SubscriberConfig is the settings of a [Subscriber].
type SubscriberConfig struct {
	// ConsumerGroup makes each Watermill topic that [core.Topic.Group]. With
	// neither this nor Source, each is a [core.Topic.Live] feed.
	ConsumerGroup string
	// Source says what a Watermill topic is, in place of ConsumerGroup.
	Source func(topic string) core.Source
	// Concurrency is how many messages of one subscription may wait for their
	// Ack at once. No two of them share a key. The default is 1.
	Concurrency int
	// Options apply to every subscription. Unless [core.Redelivery] is among
	// them, a nacked message comes again after 100 ms, for ever.
	Options []core.SubscribeOption
}

// Subscriber is a Watermill subscriber that consumes through Ferry.
type Subscriber struct {
	bus    core.Subscriber
	config SubscriberConfig
	life   context.Context
	end    context.CancelFunc
	// running counts the subscriptions, with those that are starting.
	running sync.WaitGroup

	mu sync.Mutex
	// closeErr is why acks may not have reached the broker.
	closeErr error
}

var (
	_ message.Subscriber           = (*Subscriber)(nil)
	_ message.SubscribeInitializer = (*Subscriber)(nil)
)

// NewSubscriber returns a subscriber on a bus, which stays the caller's to close.
func NewSubscriber(bus core.Subscriber, config SubscriberConfig) (*Subscriber, error) {
	switch {
	case bus == nil:
		return nil, errNilBus
	case config.Source != nil && config.ConsumerGroup != "":
		return nil, fmt.Errorf("%w: set ConsumerGroup or Source, not both", core.ErrInvalid)
	case config.Concurrency < 0 || config.Concurrency > maxConcurrency:
		return nil, fmt.Errorf("%w: Concurrency is %d; it must be from 1 to %d", core.ErrInvalid, config.Concurrency, maxConcurrency)
	}
	config.Concurrency = cmp.Or(config.Concurrency, 1)
	config.Options = slices.Concat([]core.SubscribeOption{
		core.Concurrency(config.Concurrency), // It sizes the window.
		core.Redelivery(core.Backoff{Attempts: core.Forever, Initial: nackWait, Max: nackWait}),
	}, config.Options)
	s := &Subscriber{bus: bus, config: config}
	s.life, s.end = context.WithCancel(context.Background())
	return s, nil
}

func (s *Subscriber) source(topic string) core.Source {
	switch {
	case s.config.Source != nil:
		return s.config.Source(topic)
	case s.config.ConsumerGroup != "":
		return core.Topic(topic).Group(s.config.ConsumerGroup)
	}
	return core.Topic(topic).Live()
}

// Subscribe returns once nothing that is published afterwards will be missed.
// The channel closes when ctx ends, or the subscriber or its bus is closed. By
// then the acks are flushed, and the other messages are given back.
func (s *Subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	if !s.enter() {
		return nil, core.ErrClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	unlink := context.AfterFunc(s.life, cancel)
	leave := func() { unlink(); cancel(); s.running.Done() }

	from := s.source(topic)
	subscription, err := s.bus.Subscribe(ctx, from, s.config.Options...)
	if err != nil {
		leave()
		return nil, err
	}
	f := newFeed(subscription, from)
	go func() {
		defer leave()
		err := f.run(ctx, s.config.Concurrency)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.closeErr = errors.Join(s.closeErr, err)
	}()
	return f.out, nil
}

func (s *Subscriber) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return false
	}
	s.running.Add(1)
	return true
}

// SubscribeInitialize creates a topic's group or queue, so that it keeps messages
// from now on. It joins and leaves, since only a member can store the filter and
// the start that Options may hold.
func (s *Subscriber) SubscribeInitialize(topic string) error {
	subscription, err := s.bus.Subscribe(s.life, s.source(topic), s.config.Options...)
	if err != nil {
		return err
	}
	return closeSubscription(subscription)
}

// Close ends every subscription. A message that has not been acked by then has
// its context cancelled, and will be delivered again.
func (s *Subscriber) Close() error {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.running.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closeErr
}
