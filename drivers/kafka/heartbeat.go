package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
)

// quickBeat is the interval just after a rebalance, since a hand-over takes two.
const quickBeat = 20 * time.Millisecond

// keepAlive sends heartbeats. It fails no later than the coordinator may give the
// member up: one session timeout after the last accepted heartbeat was sent.
func (g *groupMember) keepAlive() error {
	opts := g.client.opts
	expired := fmt.Errorf("kafka: no word from the coordinator of group %q for %v", g.session.group, opts.sessionTimeout)
	lease := time.AfterFunc(opts.sessionTimeout, func() { g.fail(expired) })
	defer lease.Stop()

	for interval := opts.heartbeatInterval; ; interval = min(interval*3/2, opts.heartbeatInterval) {
		select {
		case <-time.After(interval):
		case <-g.rejoined:
			interval = quickBeat
		case <-g.lost.Done():
			return nil
		}
		id, sent := g.session.identity(), time.Now()
		if id == outsider {
			continue
		}
		// The context also bounds a dial, and a search for the coordinator.
		ctx, cancel := context.WithTimeout(g.lost, g.session.patience()+opts.heartbeatInterval)
		err := g.session.heartbeat(ctx, id)
		cancel()

		switch code := codeOf(err); {
		case err == nil, code == sarama.ErrRebalanceInProgress,
			// Until its first join is complete, any answer shows that waiting makes sense.
			id.generation == outsider.generation && (code == sarama.ErrUnknownMemberId || code == sarama.ErrIllegalGeneration):
			lease.Reset(time.Until(sent.Add(opts.sessionTimeout)))
		case code == sarama.ErrUnknownMemberId, errors.Is(err, driver.ErrRefused):
			return err
		}
		if isRebalancing(err) {
			select {
			case g.rebalancing <- id.generation:
			default:
			}
		}
	}
}
