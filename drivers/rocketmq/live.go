package rocketmq

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/rocketmq/internal/remoting"
)

// listener reads one broker's queues from their ends, for a live subscriber or
// an inbox. The broker keeps nothing of it.
type listener struct {
	*membership
	conn  *remoting.Conn
	pulls []remoting.Pull
}

func (m *membership) listen(ctx context.Context, conn *remoting.Conn, queues []remoting.Queue) (attendance, error) {
	l := &listener{m, conn, make([]remoting.Pull, len(queues))}
	if err := conn.AwaitIndex(ctx); err != nil {
		return l, err
	}
	return l, each(ctx, queues, func(ctx context.Context, q remoting.Queue) (err error) {
		pull := &l.pulls[slices.Index(queues, q)]
		*pull = remoting.Pull{Group: readerGroup, Queue: q, Tag: m.inbox.tag, Limit: 1}
		if pull.Offset, err = conn.End(ctx, q); err == nil {
			// This fails now, rather than after Ready, if the topic or a permission is missing.
			_, err = conn.Pull(*pull).Wait(ctx)
		}
		m.d.noteFailure(q.Topic, err)
		return err
	})
}

func (l *listener) run(ctx, leave context.Context) error {
	lost, fail := whileAlive(ctx, l.conn)
	defer fail(nil)
	revoked, revoke := context.WithCancel(lost)
	defer revoke()
	defer context.AfterFunc(leave, revoke)()

	var serving sync.WaitGroup
	for _, pull := range l.pulls {
		serving.Go(func() {
			l.engine.Serve(driver.Claim{Feed: l.newFeed(l.conn, pull, fail), Revoked: revoked, Lost: lost})
		})
	}
	// A waiting pull is silent for long, so it would be slow to show a stalled socket.
	for sleep(revoked, l.d.lease/renewalsPerLease) == nil {
		patience, cancel := context.WithTimeout(revoked, l.d.lease)
		if l.conn.Ping(patience) != nil && revoked.Err() == nil {
			fail(fmt.Errorf("rocketmq: broker %q has not answered for %v", l.pulls[0].Queue.BrokerName, l.d.lease))
		}
		cancel()
	}
	serving.Wait()
	return context.Cause(lost)
}
