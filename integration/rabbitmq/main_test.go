package rabbitmq_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/conformance"
	"github.com/ferry/ferry/core/driver"
	_ "github.com/ferry/ferry/drivers/rabbitmq"
	"github.com/ferry/ferry/integration/brokers"
	"github.com/ferry/ferry/integration/suite"
)

var backend = suite.New(brokers.RabbitMQ)

func TestMain(m *testing.M) { os.Exit(backend.Main(m)) }

const shortTimeout = 2 * time.Second

func TestConformance(t *testing.T) {
	backend.Run(t, func(target *conformance.Target, b *brokers.Broker) {
		target.Plain = plainClient{target.URL}
		if b == nil {
			return
		}
		target.ShortTimeout = &conformance.ShortTimeout{After: shortTimeout, Set: func(ctx context.Context, short bool) error {
			return setShortTimeout(ctx, b, short)
		}}
		target.DropInbox = func(ctx context.Context, address string) error {
			_, err := b.Exec(ctx, "rabbitmqctl", "delete_queue", "--force", address)
			return err
		}
	})
}

// setShortTimeout affects the channels that are opened afterwards.
func setShortTimeout(ctx context.Context, b *brokers.Broker, short bool) error {
	timeout, tick := 30*time.Minute, time.Minute
	if short {
		timeout, tick = shortTimeout, 250*time.Millisecond
	}
	_, err := b.Exec(ctx, "rabbitmqctl", "eval", fmt.Sprintf(
		"application:set_env([{rabbit, [{consumer_timeout, %d}, {channel_tick_interval, %d}]}]).", timeout.Milliseconds(), tick.Milliseconds()))
	return err
}

// dialPlain connects amqp091-go to the broker of a Ferry URL.
func dialPlain(url string) (*amqp.Connection, *amqp.Channel, error) {
	cfg, err := driver.ParseURL(url)
	if err != nil {
		return nil, nil, err
	}
	scheme, vhost := "amqp", "/"
	if cfg.TLS != nil {
		scheme = "amqps"
	}
	if len(cfg.Path) > 1 {
		vhost = cfg.Path[1:]
	}
	config := amqp.Config{Vhost: vhost, TLSClientConfig: cfg.TLS}
	if cfg.User != "" {
		config.SASL = []amqp.Authentication{&amqp.PlainAuth{Username: cfg.User, Password: cfg.Password}}
	}
	conn, err := amqp.DialConfig(scheme+"://"+cfg.Hosts[0], config)
	if err != nil {
		return nil, nil, err
	}
	ch, err := conn.Channel()
	if err == nil {
		err = ch.Confirm(false)
	}
	if err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, ch, nil
}

func publishPlain(ctx context.Context, ch *amqp.Channel, exchange, key string, m amqp.Publishing) error {
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, m)
	if err != nil {
		return err
	}
	if acked, err := confirm.WaitContext(ctx); !acked {
		return errors.Join(errors.New("not confirmed"), err)
	}
	return nil
}

type plainClient struct{ url string }

func (p plainClient) Write(ctx context.Context, queue core.Object, msgs ...conformance.PlainMessage) error {
	conn, ch, err := dialPlain(p.url)
	if err != nil {
		return err
	}
	defer conn.Close()
	for _, m := range msgs {
		headers := amqp.Table{}
		for name, value := range m.Headers {
			if table, ok := value.(map[string]any); ok {
				value = amqp.Table(table)
			}
			headers[name] = value
		}
		if err := publishPlain(ctx, ch, "", queue.Name, amqp.Publishing{Headers: headers, Body: m.Body}); err != nil {
			return err
		}
	}
	return nil
}

func (p plainClient) Read(ctx context.Context, queue core.Object, n int) ([]conformance.PlainMessage, error) {
	conn, ch, err := dialPlain(p.url)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	deliveries, err := ch.ConsumeWithContext(ctx, queue.Name, "", true, false, false, false, nil)
	if err != nil {
		return nil, err
	}
	var msgs []conformance.PlainMessage
	for d := range deliveries {
		if msgs = append(msgs, conformance.PlainMessage{Body: d.Body, Headers: d.Headers}); len(msgs) == n {
			return msgs, nil
		}
	}
	return msgs, errors.Join(errors.New("the consumer ended early"), ctx.Err())
}
