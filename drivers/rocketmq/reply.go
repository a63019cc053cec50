package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/rocketmq/internal/remoting"
)

// inbox is the messages with one tag in one queue of the reply topic.
type inbox struct {
	queue remoting.Queue
	tag   string
}

// inboxIn places an inbox by its name, so that it keeps its address on rejoining.
func inboxIn(queues []remoting.Queue, name string) inbox {
	return inbox{queues[driver.ShardOf(name, len(queues))], name[strings.LastIndexByte(name, '.')+1:]}
}

// String returns the reply address.
func (in inbox) String() string {
	return fmt.Sprintf("%s:%d:%s:%s", in.queue.Topic, in.queue.QueueId, in.tag, in.queue.BrokerName)
}

func parseInbox(address string) (inbox, bool) {
	parts := strings.SplitN(address, ":", 4)
	if len(parts) != 4 {
		return inbox{}, false
	}
	id, err := strconv.ParseUint(parts[1], 10, 31)
	in := inbox{remoting.Queue{Topic: parts[0], QueueId: int(id), BrokerName: parts[3]}, parts[2]}
	return in, err == nil && isName(in.queue.Topic) && isName(in.tag)
}

// reply sends to an inbox, or to the topic that a plain client named. Whatever
// does not exist is an inbox that is gone.
func (s *sending) reply(ctx context.Context, address string) error {
	in, ok := parseInbox(address)
	if !ok {
		return s.replyToTopic(ctx, address)
	}
	broker := in.queue.BrokerName
	if _, err := s.d.cluster.conn(ctx, broker); err != nil {
		// Nothing declares a reply address, so its broker is looked up here.
		if _, err := s.d.cluster.refresh(ctx); err != nil {
			return driver.NotSent(err)
		}
		if !s.d.cluster.hasMaster(broker) {
			return nil
		}
	}
	s.inbox = in.tag
	indexes := make([]int, len(s.records))
	for i := range indexes {
		indexes[i] = i
	}
	s.toQueue(ctx, in.queue, indexes)
	for i, err := range s.errs {
		if errors.Is(err, remoting.ErrNoTopic) {
			s.errs[i] = nil
		}
	}
	return s.result()
}

func (s *sending) replyToTopic(ctx context.Context, name string) error {
	if !isName(name) {
		return nil
	}
	masters, route, err := s.d.cluster.survey(ctx, name)
	if err != nil {
		return driver.NotSent(err)
	}
	if len(route) == 0 {
		return nil
	}
	return s.toTopic(ctx, newTopic(name, adoptLayout(route), masters, route))
}
