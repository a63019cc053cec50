package kafka

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/logkit"
)

// reader is what the goroutines of one Consume share.
type reader struct {
	client *client
	member driver.Member
	topic  string
	inbox  string
	pacer  *logkit.Pacer

	// lost ends, with all claims and goroutines, at the first failure.
	lost    context.Context
	fail    context.CancelCauseFunc
	running sync.WaitGroup
}

var errLeft = errors.New("kafka: the member has left")

func (c *client) Consume(ctx context.Context, req driver.Membership, member driver.Member) (err error) {
	r := &reader{client: c, member: member, pacer: logkit.NewPacer(c.opts.commitCount, c.opts.commitInterval)}
	if req.Source.Kind == driver.Reply {
		r.inbox = req.Source.Name
		r.topic, _, err = c.declareTopic(ctx, req.Source.Destination, req.Spec)
	} else {
		r.topic, err = c.topicOf(ctx, req.Source.Destination)
	}
	if err != nil {
		return err
	}
	if err := c.checkReadable(ctx, r.topic); err != nil {
		return err
	}
	r.lost, r.fail = context.WithCancelCause(ctx)
	if req.Source.Durable() {
		return newGroupMember(r, req).consume(ctx)
	}
	return r.end(r.tail(req.Stop))
}

// spawn runs work, whose failure is the reader's.
func (r *reader) spawn(work func() error) {
	r.running.Go(func() {
		if err := work(); err != nil {
			r.fail(err)
		}
	})
}

// end stops all goroutines. If err is not nil, it returns the first failure.
func (r *reader) end(err error) error {
	if err == nil {
		r.fail(errLeft)
	} else {
		r.fail(err)
		err = context.Cause(r.lost)
	}
	r.running.Wait()
	return err
}

// tail reads from the end of a topic, in no group.
func (r *reader) tail(stop <-chan struct{}) error {
	if _, err := r.client.freshLayout(r.lost, r.topic); err != nil {
		return err
	}
	start, err := r.client.listOffsets(r.lost, r.topic, sarama.OffsetNewest)
	if err != nil {
		return err
	}
	if r.inbox == "" {
		r.member.Ready("")
	} else {
		r.member.Ready(r.client.names.replyAddress(r.inbox))
	}

	var serving sync.WaitGroup
	read := 0
	for {
		var feeds []*feed
		for ; read < len(start); read++ {
			f := r.newFeed(int32(read), logkit.Checkpoint{Offset: start[read]})
			feeds = append(feeds, f)
			serving.Go(func() { r.member.Serve(driver.Claim{Feed: f, Revoked: r.lost, Lost: r.lost}) })
		}
		if len(feeds) > 0 {
			r.spawn(func() error { return r.pump(feeds) })
		}
		select {
		case <-time.After(layoutLifetime):
			// Partitions that are added are read from their beginning.
			if l, err := r.client.freshLayout(r.lost, r.topic); err == nil {
				start = make(offsets, len(l.leaders))
			}
			continue
		case <-stop:
		case <-r.lost.Done():
		}
		serving.Wait()
		return context.Cause(r.lost)
	}
}
