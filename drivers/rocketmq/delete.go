package rocketmq

import (
	"context"
	"errors"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/rocketmq/internal/remoting"
)

func (d *rocketMQ) Delete(ctx context.Context, src driver.Source, spec driver.Spec) error {
	if src == (driver.Source{}) {
		return d.deleteNamespace(ctx)
	}
	if src.Attached {
		return driver.Refused(errors.New("rocketmq: Ferry does not delete what it has attached to"))
	}
	t, err := d.unused(ctx, src, spec)
	if err != nil && !errors.Is(err, driver.ErrNotFound) {
		return err
	}
	brokers, err := d.cluster.refresh(ctx)
	if err != nil {
		return err
	}
	if t != nil {
		// A broker that is down would bring its part back.
		brokers = brokersOf(t.queues)
	}
	if src.Durable() {
		if err := d.deleteGroup(ctx, d.names.group(src), brokers); err != nil {
			return err
		}
	}
	if src.Group != "" {
		return nil
	}
	name := d.names.topic(src.Destination)
	if err := d.cluster.deleteTopic(ctx, name, brokers); err != nil {
		return err
	}
	if t != nil {
		d.forget(t)
	}
	if _, recorded := d.catalog.layout(name); !recorded {
		return nil
	}
	return d.catalog.append(ctx, entry{Kind: kindDeleted, Name: name})
}

func (d *rocketMQ) deleteGroup(ctx context.Context, group string, brokers []string) error {
	err := each(ctx, brokers, func(ctx context.Context, broker string) error {
		return d.cluster.on(ctx, broker, func(conn *remoting.Conn) error { return conn.DeleteGroup(ctx, group) })
	})
	if err != nil {
		return err
	}
	return d.cluster.deleteTopic(ctx, retryPrefix+group, brokers)
}

func (d *rocketMQ) deleteNamespace(ctx context.Context) error {
	brokers, err := d.cluster.refresh(ctx)
	if err != nil {
		return err
	}
	for _, topic := range []string{d.names.replies, d.names.catalog} {
		if err := d.cluster.deleteTopic(ctx, topic, brokers); err != nil {
			return err
		}
	}
	d.catalog.reset()
	return d.deleteGroup(ctx, d.names.catalog, brokers)
}
