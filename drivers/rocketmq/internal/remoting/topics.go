package remoting

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
)

const (
	requestCreateTopic = 17
	requestRoute       = 105
	requestBrokers     = 106
	requestDeleteTopic = 215
	requestDeleteRoute = 216
)

// Perm is what a topic allows on one broker.
type Perm int

// The bits of a [Perm].
const (
	Write Perm = 2
	Read  Perm = 4
)

// Broker is a master and its replicas.
type Broker struct {
	Name      string           `json:"brokerName"`
	Cluster   string           `json:"cluster"`
	Addresses map[int64]string `json:"brokerAddrs"`
}

// Master returns the master's address, or "" while there is none.
func (b Broker) Master() string { return b.Addresses[0] }

// Placement is the part of a topic that one broker has.
type Placement struct {
	Broker      string `json:"brokerName"`
	ReadQueues  int    `json:"readQueueNums"`
	WriteQueues int    `json:"writeQueueNums"`
	Perm        Perm   `json:"perm"`
}

// Name servers write the keys of a map of numbers without quotes.
var bareKey = regexp.MustCompile(`([{,])(-?\d+):`)

func parseJSON(data []byte, into any) error {
	if !json.Valid(data) {
		data = bareKey.ReplaceAll(data, []byte(`$1"$2":`))
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("rocketmq: %w: %w", errMalformed, err)
	}
	return nil
}

// exchange makes a call with JSON bodies. Either of in and out may be nil.
func (c *Conn) exchange(ctx context.Context, code int, args fields, in, out any) (err error) {
	var body []byte
	if in != nil {
		if body, err = json.Marshal(in); err != nil {
			return err
		}
	}
	response, err := c.do(ctx, code, args, body)
	if err != nil || out == nil {
		return err
	}
	return parseJSON(response.body, out)
}

// Brokers asks a name server for the brokers that have registered, by name.
func (c *Conn) Brokers(ctx context.Context) (map[string]Broker, error) {
	var out struct {
		Brokers map[string]Broker `json:"brokerAddrTable"`
	}
	err := c.exchange(ctx, requestBrokers, nil, nil, &out)
	return out.Brokers, err
}

// Route asks a name server where a topic is. It leaves out brokers that are down.
func (c *Conn) Route(ctx context.Context, topic string) ([]Placement, error) {
	var out struct {
		Placements []Placement `json:"queueDatas"`
	}
	err := c.exchange(ctx, requestRoute, fields{"topic": topic}, nil, &out)
	return out.Placements, err
}

// DeleteRoute makes a name server forget one cluster's part of a topic.
func (c *Conn) DeleteRoute(ctx context.Context, cluster, topic string) error {
	return c.exchange(ctx, requestDeleteRoute, fields{"topic": topic, "clusterName": cluster}, nil, nil)
}

// PutTopic creates a topic on a broker, or replaces its settings.
func (c *Conn) PutTopic(ctx context.Context, topic string, queues int, perm Perm) error {
	return c.exchange(ctx, requestCreateTopic, fields{
		"topic": topic, "defaultTopic": topic, "perm": strconv.Itoa(int(perm)),
		"readQueueNums": strconv.Itoa(queues), "writeQueueNums": strconv.Itoa(queues),
		"topicFilterType": "SINGLE_TAG", "order": "false",
	}, nil, nil)
}

// DeleteTopic removes a topic from a broker, with its messages and offsets.
func (c *Conn) DeleteTopic(ctx context.Context, topic string) error {
	return c.exchange(ctx, requestDeleteTopic, fields{"topic": topic}, nil, nil)
}
