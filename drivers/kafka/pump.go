package kafka

import (
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
)

// pollWait is the longest that a broker holds a fetch.
const pollWait = 500 * time.Millisecond

// pump fills feeds until they are closed, with one request at a time. It keeps
// those of one leader, and starts other pumps for the rest.
func (r *reader) pump(feeds []*feed) error {
	room := make(chan struct{}, 1)
	var pause backoff
	for {
		// If no broker can say where the leaders are, the connection has failed.
		l, err := r.client.layout(r.lost, r.topic)
		if err != nil {
			return err
		}
		leader := l.leader(feeds[0].partition)
		byLeader := map[string][]*feed{}
		for _, f := range feeds {
			byLeader[l.leader(f.partition)] = append(byLeader[l.leader(f.partition)], f)
		}
		for other, theirs := range byLeader {
			if other != leader {
				r.spawn(func() error { return r.pump(theirs) })
			}
		}
		for feeds = byLeader[leader]; ; pause = (backoff{}) {
			var hungry []*feed
			var wait time.Duration
			if feeds, hungry, wait = triage(feeds, room); len(feeds) == 0 {
				return nil
			}
			if len(hungry) > 0 {
				if err = r.poll(leader, hungry, wait); err != nil {
					break
				}
				continue
			}
			select {
			case <-room:
			case <-r.lost.Done():
				return nil
			}
		}
		r.client.forget(r.topic)
		if errors.Is(err, driver.ErrRefused) || errors.Is(err, errTruncated) {
			return err
		}
		if err := pause.wait(r.lost, err); err != nil {
			return err
		}
	}
}

// triage drops the closed feeds, and picks those with room. A poll for them shuts
// out the full ones, so it waits only briefly unless those are slow to empty.
func triage(feeds []*feed, room chan<- struct{}) (open, hungry []*feed, wait time.Duration) {
	open, wait = feeds[:0], pollWait
	for _, f := range feeds {
		closed, full, filled := f.demand(room)
		if closed {
			continue
		}
		open = append(open, f)
		if full {
			wait = min(wait, time.Since(filled)/4+time.Millisecond)
		} else {
			hungry = append(hungry, f)
		}
	}
	return open, hungry, wait
}

func (r *reader) poll(leader string, feeds []*feed, wait time.Duration) error {
	from := make([]position, len(feeds))
	for i, f := range feeds {
		from[i] = position{f.partition, f.next}
	}
	var problems []error
	err := r.client.fetch(r.lost, leader, r.topic, from, wait, func(i int, block *fetched) {
		f := feeds[i]
		err := f.push(block)
		if codeOf(err) == sarama.ErrOffsetOutOfRange {
			err = r.regain(leader, f)
		}
		problems = append(problems, err)
	})
	return errors.Join(append(problems, err)...)
}

var errTruncated = errors.New("the log was truncated or made anew")

// regain moves a feed whose offset is not in the log to the first that is.
func (r *reader) regain(leader string, f *feed) error {
	listed, err := r.client.listOffsetsOn(r.lost, leader, r.topic, []int32{f.partition}, sarama.OffsetOldest)
	if err != nil {
		return err
	}
	first := listed[0]
	if f.next < first {
		r.member.Gap(fmt.Errorf("kafka: topic %q, partition %d: offsets %d to %d were deleted before they were known to be read",
			r.topic, f.partition, f.next, first-1))
		f.skipTo(first)
		return nil
	}
	reason := fmt.Errorf("kafka: topic %q, partition %d: offset %d is beyond the end: %w", r.topic, f.partition, f.next, errTruncated)
	r.member.Gap(reason)
	if !f.rewind(first) {
		return reason
	}
	return nil
}
