package rocketmq

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ferry/ferry/drivers/rocketmq/internal/remoting"
)

// The broker keeps a dead member's locks for a minute, and lists a silent one
// for two. Members do better with a lease on top of each lock.
//
// The holder of a queue keeps changing the queue's pulse, a number that says who
// it is. It gives up all of its queues once a lease has passed since it sent the
// last change that was confirmed. So whoever sees a pulse stand still for a whole
// lease knows that the holder has stopped, and may unlock in its name. No clocks
// are compared, and the broker's lock still decides who is next.
const (
	leaseUnit        = 100 * time.Millisecond
	maxLease         = 50 * time.Second
	renewalsPerLease = 5

	leaseBits, beatBits, randomBits = 9, 10, 43

	// A pulse is the group's offset in a queue that does not exist, this far above the real one.
	pulseQueueShift = 1 << 20
	// distrustTime outlasts the two minutes for which the broker lists a silent member.
	distrustTime = 150 * time.Second
	// maxGone bounds the stopped members that are remembered.
	maxGone = 8
)

// memberID is random bits and then the lease. It is never used again after a failure.
type memberID int64

func newMemberID(lease time.Duration) memberID {
	return memberID(rand.Int64N(1<<randomBits)<<leaseBits | int64((lease+leaseUnit-1)/leaseUnit))
}

func (id memberID) lease() time.Duration { return time.Duration(id&(1<<leaseBits-1)) * leaseUnit }

// pulse is never 0, which means that the queue was given up.
func (id memberID) pulse(beat int64) int64 { return int64(id)<<beatBits | beat&(1<<beatBits-1) }

func holderOf(pulse int64) memberID { return memberID(pulse >> beatBits) }

func pulseQueue(q remoting.Queue) remoting.Queue {
	q.QueueId += pulseQueueShift
	return q
}

// clientPrefix starts the client IDs of members. The topic follows, since an
// attached group may read several.
const clientPrefix = "ferry@"

func topicPrefix(topic string) string {
	return fmt.Sprintf("%s%08x@", clientPrefix, crc32.ChecksumIEEE([]byte(topic)))
}

func (id memberID) client(topic string) string {
	return topicPrefix(topic) + strconv.FormatInt(int64(id), 16)
}

// onTopic keeps a topic's members, and all other clients, whose topics are unknown.
func onTopic(clients []string, topic string) []string {
	prefix := topicPrefix(topic)
	clients = slices.DeleteFunc(clients, func(c string) bool {
		return strings.HasPrefix(c, clientPrefix) && !strings.HasPrefix(c, prefix)
	})
	slices.Sort(clients)
	return slices.Compact(clients)
}

// assignee deals queues to sorted clients in even runs, as RocketMQ's own clients
// do by default, so that they can share a group.
func assignee(queue, queues int, clients []string) string {
	short, long := queues/len(clients), queues%len(clients)
	if queue < long*(short+1) {
		return clients[queue/(short+1)]
	}
	return clients[long+(queue-long*(short+1))/short]
}

// roster judges from pulses which members have stopped. It does no I/O.
type roster struct {
	topic string
	self  memberID
	// gone have surely stopped, so their locks may be broken.
	gone []string
	// distrusted get no queues until the given time, or until they show a pulse.
	distrusted map[string]time.Time
	sightings  map[remoting.Queue]*sighting
}

type sighting struct {
	pulse int64
	since time.Time
	// assignee has been due to take the queue since assigned.
	assignee string
	assigned time.Time
}

func newRoster(topic string, self memberID) *roster {
	return &roster{topic: topic, self: self, distrusted: map[string]time.Time{}, sightings: map[remoting.Queue]*sighting{}}
}

func (r *roster) bury(client string, now time.Time) {
	if !slices.Contains(r.gone, client) {
		r.gone = remember(r.gone, client)
		r.distrusted[client] = now.Add(distrustTime)
	}
}

func remember(clients []string, client string) []string {
	return append(slices.Clone(clients[max(len(clients)-maxGone+1, 0):]), client)
}

// observe takes in a pulse that was read between asked and answered, and reports
// whether no member is working on the queue.
func (r *roster) observe(q remoting.Queue, pulse int64, asked, answered time.Time) (idle bool) {
	holder := holderOf(pulse)
	s := r.sightings[q]
	switch {
	case s == nil:
		r.sightings[q] = &sighting{pulse: pulse, since: answered}
	case s.pulse != pulse:
		*s = sighting{pulse: pulse, since: answered}
		if client := holder.client(r.topic); !slices.Contains(r.gone, client) {
			delete(r.distrusted, client)
		}
	case pulse != 0 && holder != r.self && asked.Sub(s.since) > holder.lease():
		r.bury(holder.client(r.topic), answered)
	}
	return pulse == 0 || slices.Contains(r.gone, holder.client(r.topic))
}

// expect notes whose turn a queue is. A member that leaves its queue idle may be
// cut off without holding any, so it is passed over. That breaks no lock.
func (r *roster) expect(q remoting.Queue, client string, now time.Time) {
	s := r.sightings[q]
	if s == nil {
		return
	}
	if s.assignee != client {
		s.assignee, s.assigned = client, now
	}
	text, ours := strings.CutPrefix(client, topicPrefix(r.topic))
	id, err := strconv.ParseInt(text, 16, 64)
	if ours && err == nil && memberID(id) != r.self && now.Sub(s.assigned) > 2*max(memberID(id).lease(), holderOf(s.pulse).lease()) {
		r.distrusted[client] = now.Add(distrustTime)
	}
}

// trusted returns the sorted clients among which the queues are dealt.
func (r *roster) trusted(clients []string, now time.Time) []string {
	for client, until := range r.distrusted {
		if now.After(until) {
			delete(r.distrusted, client)
		}
	}
	clients = slices.DeleteFunc(clients, func(c string) bool { return !r.distrusted[c].IsZero() })
	return onTopic(append(clients, r.self.client(r.topic)), r.topic)
}
