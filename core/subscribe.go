package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/consume"
	"github.com/ferry/ferry/core/internal/topology"
)

// Subscriber opens subscriptions. [*Bus] is one.
type Subscriber interface {
	Subscribe(ctx context.Context, from Source, opts ...SubscribeOption) (*Subscription, error)
}

// SubscribeOption is a setting of a subscription or a route.
type SubscribeOption func(*subscribeSettings)

type subscribeSettings struct {
	concurrency, prefetch int
	backoff               Backoff
	batchSize             int
	batchWait             time.Duration
	filter                topology.Filter
	wish                  topology.Wish
	onGap                 func(error)
	errs                  []error
}

const (
	maxCount        = 1 << 20
	defaultPrefetch = 512
	defaultReach    = 4096
)

func (s *subscribeSettings) count(option string, n int) int {
	if n < 1 || n > maxCount {
		s.errs = append(s.errs, invalid("%s is %d; it must be from 1 to %d", option, n, maxCount))
	}
	return n
}

// Concurrency bounds how many handlers, or batches, a route runs at once.
// The default is 16.
func Concurrency(n int) SubscribeOption {
	return func(s *subscribeSettings) { s.concurrency = s.count("Concurrency", n) }
}

// Prefetch bounds how many messages a subscription works on or holds for their
// key. It fetches at most about as many again ahead, and stops at 64 MiB. The
// default is 512, or more if Concurrency or BatchLimit needs it; with it, ferry://
// fetches up to 4,096 ahead while that is less than 10 ms of work.
func Prefetch(n int) SubscribeOption {
	return func(s *subscribeSettings) { s.prefetch = s.count("Prefetch", n) }
}

// Redelivery sets the attempts that a message gets, and the waits between them.
func Redelivery(b Backoff) SubscribeOption {
	return func(s *subscribeSettings) { s.backoff, s.errs = b, append(s.errs, b.check()) }
}

// BatchLimit gives a [BatchHandler] up to size messages, or those that arrive
// within wait of the first. The default is 100 and 50 ms.
func BatchLimit(size int, wait time.Duration) SubscribeOption {
	return func(s *subscribeSettings) {
		s.batchSize, s.batchWait = s.count("the size of a batch", size), wait
		if wait < 0 {
			s.errs = append(s.errs, invalid("the wait for a batch is negative"))
		}
	}
}

// Subjects selects the messages whose subject matches any of the patterns, in
// which "*" stands for one word and "#" for zero or more.
func Subjects(patterns ...string) SubscribeOption {
	return func(s *subscribeSettings) { s.filter.Subjects = append(s.filter.Subjects, patterns...) }
}

// Where selects messages by their headers, in JMS selector syntax.
func Where(selector string) SubscribeOption {
	return func(s *subscribeSettings) {
		if s.filter.Where != "" {
			s.errs = append(s.errs, invalid("Where is given twice; join the selectors with AND"))
		}
		if strings.TrimSpace(selector) != "" {
			s.filter.Where = selector
		}
	}
}

// ReplaceFilter makes this subscriber's Subjects and Where those of its whole
// group. Without it, a subscriber must bring the filter that the first one did.
func ReplaceFilter() SubscribeOption {
	return func(s *subscribeSettings) { s.wish.Replace = true }
}

// StoredFilter joins a group with whatever filter it has, and stores none.
func StoredFilter() SubscribeOption {
	return func(s *subscribeSettings) { s.wish.Yield = true }
}

// OnGap is told when messages were or may have been missed: by a live source
// that was cut off or fell behind, or because the broker's retention deleted
// them unread. It must not block.
func OnGap(notify func(reason error)) SubscribeOption {
	return func(s *subscribeSettings) { s.onGap = notify }
}

// StartAt makes a group that this subscriber creates begin in the past. It
// needs [Capabilities.Replay], and does nothing to a group that exists.
func StartAt(p Position) SubscribeOption {
	return func(s *subscribeSettings) { s.wish.Start = &p.at }
}

// Subscribe joins a source. When it returns, the source exists and nothing that
// is published afterwards is missed. ctx bounds only the call.
func (b *Bus) Subscribe(ctx context.Context, from Source, opts ...SubscribeOption) (*Subscription, error) {
	if b.closed.Load() {
		return nil, ErrClosed
	}
	s := &Subscription{scope: scope{bus: b, source: from}}
	s.settings = subscribeSettings{concurrency: 16, batchSize: 100, batchWait: 50 * time.Millisecond}
	for _, opt := range opts {
		opt(&s.settings)
	}
	cfg, err := b.consumerConfig(from, &s.settings)
	if err != nil {
		return nil, err
	}
	cfg.Values = context.WithValue(context.Background(), scopeKey{}, &s.scope)
	err = b.call(ctx, func(ctx context.Context) error {
		if s.consumer, err = consume.Start(ctx, &b.env, cfg); err != nil {
			return err
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.subscriptions[s] = struct{}{}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (b *Bus) consumerConfig(from Source, s *subscribeSettings) (consume.Config, error) {
	src, err := resolve(from)
	if err = errors.Join(append(s.errs, err)...); err != nil {
		return consume.Config{}, err
	}
	filtered := len(s.filter.Subjects) > 0 || s.filter.Where != ""
	switch {
	case filtered && src.Kind != driver.Topic:
		return consume.Config{}, invalid("only a group or a live source takes Subjects or Where; a queue would lose what they pass over")
	case s.wish.Yield && (filtered || s.wish.Replace):
		return consume.Config{}, invalid("StoredFilter does not go with Subjects, Where or ReplaceFilter")
	case s.wish.Start != nil && src.Group == "":
		return consume.Config{}, invalid("only a group takes StartAt")
	case s.wish.Start != nil && !b.traits.Replay:
		return consume.Config{}, b.unsupported("replay")
	}
	if src.Kind == driver.Topic && !s.wish.Yield {
		s.filter.Subjects = slices.Compact(slices.Sorted(slices.Values(s.filter.Subjects)))
		s.wish.Filter = &s.filter
	}
	backoff := s.backoff.WithDefaults()
	_, priorities := from.(priorityQueue)
	return consume.Config{
		Reach:  cmp.Or(s.prefetch, defaultReach),
		Source: src, Priorities: priorities, Wish: s.wish, OnGap: s.onGap,
		Window:      cmp.Or(s.prefetch, max(defaultPrefetch, 8*s.concurrency, 4*s.batchSize)),
		MaxFailures: max(backoff.Attempts, 0), Backoff: backoff.Delay,
	}, nil
}

func (b *Bus) unsupported(capability string) error {
	return fmt.Errorf("ferry: %s:// has no %s: %w", b.scheme, capability, errors.ErrUnsupported)
}
