package queuekit

import (
	"context"
	"errors"

	"github.com/ferry/ferry/core/driver"
)

var errServeEnded = errors.New("ferry: work on a claim ended though it was neither revoked nor lost")

// lane is one consumer, from its opening to its closing.
type lane struct {
	shard   int
	revoked context.Context
	revoke  context.CancelFunc
}

func newLane(shard int) *lane {
	l := &lane{shard: shard}
	l.revoked, l.revoke = context.WithCancel(context.Background())
	return l
}

// work opens, serves and closes a lane. An error ends the membership.
func (s *session) work(ctx context.Context, l *lane) error {
	defer l.revoke()
	lost, lose := context.WithCancelCause(ctx)
	defer lose(nil)

	select {
	case s.opening <- struct{}{}:
	case <-l.revoked.Done():
		return nil
	case <-s.req.Stop:
		return nil
	case <-ctx.Done():
		return nil
	}
	consumer, err := s.link.Open(ctx, l.shard, lose)
	<-s.opening
	if err != nil {
		return err
	}
	s.opened <- l

	select {
	case <-s.ready:
		s.member.Serve(driver.Claim{Feed: watchedFeed{consumer, lose}, Revoked: l.revoked, Lost: lost})
		if l.revoked.Err() == nil && !isClosed(s.req.Stop) {
			lose(errServeEnded)
		}
	case <-l.revoked.Done():
	case <-s.req.Stop:
	case <-lost.Done():
	}

	err = consumer.Close(lost)
	if lost.Err() != nil {
		err = context.Cause(lost)
	}
	if errors.Is(err, ErrClaimLost) && s.req.Source.Durable() {
		return nil
	}
	return err
}

// watchedFeed turns a failed Fetch into a lost claim.
type watchedFeed struct {
	driver.Feed
	lose func(error)
}

func (f watchedFeed) Fetch(ctx context.Context, into []driver.Delivery) (int, error) {
	n, err := f.Feed.Fetch(ctx, into)
	if err != nil && ctx.Err() == nil {
		f.lose(err)
	}
	return n, err
}
