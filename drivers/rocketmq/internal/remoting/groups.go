package remoting

import (
	"context"

	"github.com/apache/rocketmq-client-go/v2/primitive"
)

const (
	requestHeartbeat   = 34
	requestLeave       = 35
	requestMembers     = 38
	requestLock        = 41
	requestUnlock      = 42
	requestPutGroup    = 200
	requestGroups      = 201
	requestDeleteGroup = 207
	requestGroup       = 352
)

// Queue is one queue of a topic on one broker.
type Queue = primitive.MessageQueue

// Group is the stored settings of a subscription group. Those left out take
// the broker's defaults.
type Group struct {
	Name          string         `json:"groupName"`
	Subscriptions []Subscription `json:"subscriptionDataSet,omitempty"`
}

// Subscription is an entry in a group's settings. The broker keeps it, and does not act on it.
type Subscription struct {
	Topic      string `json:"topic"`
	Type       string `json:"expressionType"`
	Expression string `json:"expression"`
	Version    int64  `json:"version"`
}

// Group returns a group's settings. Unless it is told otherwise, a broker
// creates a group that is asked for; see [Conn.HasGroup].
func (c *Conn) Group(ctx context.Context, name string) (Group, error) {
	var out Group
	err := c.exchange(ctx, requestGroup, fields{"group": name}, nil, &out)
	return out, err
}

// HasGroup looks for a group without creating it, which takes a list of all groups.
func (c *Conn) HasGroup(ctx context.Context, name string) (bool, error) {
	var out struct {
		Groups map[string]struct{} `json:"subscriptionGroupTable"`
	}
	err := c.exchange(ctx, requestGroups, nil, nil, &out)
	_, found := out.Groups[name]
	return found, err
}

// PutGroup creates a group, or replaces its settings.
func (c *Conn) PutGroup(ctx context.Context, group Group) error {
	return c.exchange(ctx, requestPutGroup, nil, group, nil)
}

// DeleteGroup removes a group and its offsets.
func (c *Conn) DeleteGroup(ctx context.Context, name string) error {
	return c.exchange(ctx, requestDeleteGroup, fields{"groupName": name, "cleanOffset": "true"}, nil, nil)
}

type object = map[string]any

// Ping makes a round trip to a broker that needs valid keys and no permission.
func (c *Conn) Ping(ctx context.Context) error {
	return c.exchange(ctx, requestHeartbeat, nil, object{"clientID": "ferry"}, nil)
}

// Join makes a client a member of a group for as long as this connection lasts,
// provided that it is repeated within two minutes.
func (c *Conn) Join(ctx context.Context, group, topic, client string) error {
	return c.exchange(ctx, requestHeartbeat, nil, object{
		"clientID": client,
		"consumerDataSet": []object{{
			"groupName": group, "consumeType": "CONSUME_PASSIVELY", "messageModel": "CLUSTERING",
			"consumeFromWhere": "CONSUME_FROM_LAST_OFFSET",
			// Version 0 never replaces the subscription of another client.
			"subscriptionDataSet": []object{{"topic": topic, "subString": "*", "expressionType": "TAG", "subVersion": 0}},
		}},
	}, nil)
}

// Leave undoes [Conn.Join].
func (c *Conn) Leave(ctx context.Context, group, client string) error {
	return c.exchange(ctx, requestLeave, fields{"clientID": client, "consumerGroup": group}, nil, nil)
}

// Members lists the clients that have joined a group on this broker.
func (c *Conn) Members(ctx context.Context, group string) ([]string, error) {
	var out struct {
		Clients []string `json:"consumerIdList"`
	}
	err := c.exchange(ctx, requestMembers, fields{"consumerGroup": group}, nil, &out)
	if answerOf(err).says("no consumer for this group") {
		return nil, nil
	}
	return out.Clients, err
}

// Lock takes or renews a client's locks, and returns those that it now has.
// A lock outlives its connection, and expires after a minute.
func (c *Conn) Lock(ctx context.Context, group, client string, queues []Queue) ([]Queue, error) {
	var out struct {
		Locked []Queue `json:"lockOKMQSet"`
	}
	err := c.exchange(ctx, requestLock, nil, object{"consumerGroup": group, "clientId": client, "mqSet": queues}, &out)
	return out.Locked, err
}

// Unlock frees those of the queues that the client has locked. Anyone may ask.
func (c *Conn) Unlock(ctx context.Context, group, client string, queues []Queue) error {
	return c.exchange(ctx, requestUnlock, nil, object{"consumerGroup": group, "clientId": client, "mqSet": queues}, nil)
}
