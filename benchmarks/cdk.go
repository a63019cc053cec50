package main

import (
	"sync"

	"gocloud.dev/pubsub"
)

// cdkSender sends a batch as concurrent calls, which is how the Go CDK forms one.
func cdkSender(s *session, topic *pubsub.Topic, beforeSend func(as func(any) bool) error) sender {
	s.shutDown(topic.Shutdown)
	build := func(seq int) *pubsub.Message {
		m := &pubsub.Message{Body: newBody(seq), Metadata: newHeaders(), BeforeSend: beforeSend}
		if s.keyed {
			m.Metadata[keyHeader] = s.key(seq)
		}
		return m
	}
	return sending(build, func(msgs []*pubsub.Message) error {
		var wg sync.WaitGroup
		for _, m := range msgs[1:] {
			wg.Go(func() { s.failIf(topic.Send(s.ctx, m)) })
		}
		defer wg.Wait()
		return topic.Send(s.ctx, msgs[0])
	})
}

func cdkReceive(s *session, sub *pubsub.Subscription, workers int, handle func([]byte)) {
	s.shutDown(sub.Shutdown)
	s.spawn(workers, func() error {
		for {
			m, err := sub.Receive(s.ctx)
			if err != nil {
				return err
			}
			handle(m.Body)
			m.Ack()
		}
	})
}
