package activemq

import (
	"errors"
	"fmt"
	"strings"

	"github.com/Azure/go-amqp"

	"github.com/ferry/ferry/core/driver"
)

const advisoryPrefix = topicScheme + "ActiveMQ.Advisory."

var (
	errNoAdvisories = driver.Refused(errors.New(`finding out what exists on ActiveMQ needs its advisory messages: ` +
		`set advisorySupport="true" on the broker, and grant read and admin on the topics ActiveMQ.Advisory.>`))
	errMayNotRead = errors.New("the user may not read the destination")
)

// sighting is what a probe found.
type sighting struct {
	exists    bool
	consumers int64
}

// cannotTell reports whether a probe failed for a reason that lasts.
func cannotTell(err error) bool {
	return errors.Is(err, errNoAdvisories) || errors.Is(err, errMayNotRead)
}

// probe looks at a destination without creating it.
//
// Over AMQP, a destination advisory does not name its destination. So probe
// attaches a consumer that takes nothing to a [composite], and reads the
// advisory about that consumer. It counts the consumers of the destination,
// which include this one only if the destination exists.
func (cn *conn) probe(scheme, list string) (seen sighting, err error) {
	receiver, err := cn.newReceiver(scheme+list, amqp.ReceiverOptions{Credit: manualCredit})
	if unauthorized(err) {
		return seen, fmt.Errorf("%w: %w", errMayNotRead, err)
	} else if err != nil {
		return seen, err
	}
	defer receiver.Close(untilBroken)

	topic := advisoryPrefix + "Consumer.Queue."
	if scheme == topicScheme {
		topic = advisoryPrefix + "Consumer.Topic."
	}
	topic += strings.ReplaceAll(list, ",", "&sbquo;")
	var most int64
	n, err := cn.readAll(reading{address: topic}, func(m *amqp.Message) {
		if count, ok := m.ApplicationProperties["consumerCount"].(int64); ok && orEmpty(m.Properties.To) == topic {
			most = max(most, count)
		}
	})
	if unauthorized(err) || err == nil && n == 0 {
		return seen, errNoAdvisories
	}
	return sighting{exists: most > 0, consumers: max(most-1, 0)}, err
}

// exists gives the benefit of the doubt to a user who may only write.
func (cn *conn) exists(scheme, list string) (bool, error) {
	seen, err := cn.probe(scheme, list)
	if errors.Is(err, errMayNotRead) {
		return true, nil
	}
	return seen.exists, err
}

// topicExists allows for a broker that forgets its topics when it restarts: one
// that was seen before, or has a group, still counts.
func (c *client) topicExists(cn *conn, name string) (bool, error) {
	if _, seen := c.seenTopics.Load(name); seen {
		return true, nil
	}
	exists, err := cn.exists(topicScheme, composite(name))
	if err == nil && !exists && strings.HasPrefix(name, virtualPrefix) {
		// A group's queue admits a wildcard consumer only if its name compares to the
		// queue's as exactly 1, in Java. The first member of this list sees to that.
		exists, err = cn.exists(queueScheme, "Consumes,"+consumerPrefix+"*."+name)
	}
	if exists {
		c.seenTopics.Store(name, true)
	}
	return exists, err
}
