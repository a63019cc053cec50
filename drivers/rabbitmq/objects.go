package rabbitmq

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferry/ferry/core/driver"
)

const (
	kindQueue    = "queue"
	kindExchange = "exchange"
	kindBinding  = "binding"
)

// object is a durable queue, exchange or binding.
type object struct {
	kind, name string // a binding has the name of its destination
	args       amqp.Table
	rights     string
	attached   bool

	exchangeType string
	internal     bool

	source, key string // of a binding
	toExchange  bool
}

// layout lists what a source needs, its main object first.
//
// A queue is its shared queue and its shard queues. A group has the same behind
// a headers exchange, which takes the topic's messages by subject and routes them
// by shard. One that names no shard falls to its alternate exchange, which feeds
// the shared queue. The bindings to the topic are last, so that no message enters
// a group before it has somewhere to go.
func (r *rabbit) layout(src driver.Source, spec driver.Spec) []object {
	switch {
	case src == driver.Source{}:
		return []object{r.catalogStream(), r.presenceExchange()}
	case src.Kind == driver.Reply:
		return nil
	case !src.Durable():
		return []object{r.topicExchange(src.Destination)}
	}
	var objects []object
	for _, shard := range shardsOf(src, spec) {
		queue := object{kind: kindQueue, name: r.queueName(src, shard), rights: "read", attached: src.Attached}
		if !src.Attached {
			queue.args = queueArgs(r.queueType, shard != driver.AnyShard)
		}
		if src.Kind == driver.Queue {
			queue.rights = "read; write on amq.default"
		}
		objects = append(objects, queue)
	}
	if src.Attached || src.Kind == driver.Queue {
		return objects
	}

	router, unkeyed := r.derive(src, "router"), r.derive(src, "unkeyed")
	objects = append(objects,
		object{kind: kindExchange, name: unkeyed, exchangeType: amqp.ExchangeFanout, internal: true},
		object{kind: kindExchange, name: router, exchangeType: amqp.ExchangeHeaders, internal: true, args: amqp.Table{"alternate-exchange": unkeyed}},
		object{kind: kindBinding, name: r.queueName(src, driver.AnyShard), source: unkeyed},
	)
	for shard := range spec.Shards {
		objects = append(objects, object{
			kind: kindBinding, name: r.queueName(src, shard), source: router,
			args: amqp.Table{"x-match": "all", headerShard: strconv.Itoa(shard)},
		})
	}
	for _, key := range bindingKeys(spec.Subjects) {
		objects = append(objects, object{kind: kindBinding, name: router, toExchange: true, source: r.exchangeName(src.Destination), key: key})
	}
	return objects
}

func (r *rabbit) topicExchange(topic driver.Destination) object {
	return object{
		kind: kindExchange, name: r.exchangeName(topic), exchangeType: amqp.ExchangeTopic, attached: topic.Attached,
		rights: "write to publish; read to subscribe live",
	}
}

func (r *rabbit) catalogStream() object {
	return object{kind: kindQueue, name: r.names.Derive("catalog"), args: amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeStream}, rights: "read; write on amq.default"}
}

func (r *rabbit) presenceExchange() object {
	return object{kind: kindExchange, name: r.names.Derive("presence"), exchangeType: amqp.ExchangeDirect, rights: "read, write"}
}

func queueArgs(queueType string, ordered bool) amqp.Table {
	args := amqp.Table{amqp.QueueTypeArg: queueType}
	if queueType == quorum {
		// The default limit drops a message after 20 hand-overs, and with none a
		// returned message loses its place. The engine counts attempts itself.
		args["x-delivery-limit"] = int32(math.MaxInt32)
	}
	if ordered {
		args[amqp.SingleActiveConsumerArg] = true
	}
	return args
}

func (o object) describe() driver.Object {
	d := driver.Object{Kind: o.kind, Name: o.name, Permissions: o.rights}
	if o.attached {
		return d
	}
	var settings []string
	switch o.kind {
	case kindQueue:
		settings = []string{"durable=true"}
	case kindExchange:
		settings = []string{"type=" + o.exchangeType, "durable=true", "internal=" + strconv.FormatBool(o.internal)}
	case kindBinding:
		d.Name = o.source + " -> " + o.name
		settings = []string{"destination_type=queue", "routing_key=" + strconv.Quote(o.key)}
		if o.toExchange {
			settings[0] = "destination_type=exchange"
		}
	}
	for _, name := range slices.Sorted(maps.Keys(o.args)) {
		settings = append(settings, fmt.Sprintf("%s=%#v", name, o.args[name]))
	}
	d.Settings = strings.Join(settings, ", ")
	return d
}

func (r *rabbit) Objects(src driver.Source, spec driver.Spec) []driver.Object {
	var objects []driver.Object
	for _, o := range r.layout(src, spec) {
		objects = append(objects, o.describe())
	}
	return objects
}
