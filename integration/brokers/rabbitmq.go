package brokers

import (
	"context"
	"net/url"
	"regexp"
)

// SecondVHost is a RabbitMQ virtual host beside "/". Both accounts have their usual rights in it.
const SecondVHost = "second"

var rabbitMQSpec = spec{
	image:        "rabbitmq:4.2.5",
	user:         "rabbitmq",
	url:          url.URL{Scheme: "amqp", User: url.UserPassword(Admin.Name, Admin.Password), Path: "/"},
	ports:        map[Endpoint]int{Plain: 5672, TLS: 5671},
	standardPort: 5672,
	ready:        regexp.MustCompile(`Server startup complete`),
	route:        routeTo(Plain),
}

// RaiseMemoryAlarm makes RabbitMQ block every connection that publishes.
func (b *Broker) RaiseMemoryAlarm(ctx context.Context) error {
	return b.setMemoryWatermark(ctx, "0.000001")
}

// ClearMemoryAlarm undoes [Broker.RaiseMemoryAlarm], as does a restart.
func (b *Broker) ClearMemoryAlarm(ctx context.Context) error {
	return b.setMemoryWatermark(ctx, "0.6")
}

func (b *Broker) setMemoryWatermark(ctx context.Context, fraction string) error {
	if err := b.only(RabbitMQ); err != nil {
		return err
	}
	_, err := b.Exec(ctx, "rabbitmqctl", "set_vm_memory_high_watermark", fraction)
	return err
}
