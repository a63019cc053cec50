package activemq

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/Azure/go-amqp"

	"github.com/ferry/ferry/core/driver"
)

func (c *client) Send(ctx context.Context, to driver.Destination, _ driver.Spec, records []*driver.Record) error {
	messages, err := c.address(to, records)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(records, func(r *driver.Record) bool { return len(r.Body) > driver.DefaultMaxBody }) {
		return c.sendLarge(ctx, messages)
	}
	return c.send(ctx, messages...)
}

// address encodes records, each for the queue or topic of its shard.
func (c *client) address(to driver.Destination, records []*driver.Record) ([]*amqp.Message, error) {
	var addressOf func(shard int) string
	if to.Kind == driver.Reply {
		address, ok := qualify(to.Name)
		if !ok {
			return nil, invalid("reply address %q does not name one ActiveMQ destination", to.Name)
		}
		addressOf = func(int) string { return address }
	} else {
		addressOf = c.names.layout(driver.Source{Destination: to}).address
	}
	messages := make([]*amqp.Message, len(records))
	for i, r := range records {
		messages[i] = encode(r, new(addressOf(int(r.Shard))))
	}
	return messages, nil
}

func (c *client) send(ctx context.Context, messages ...*amqp.Message) error {
	cn, err := c.sending.Get(ctx)
	if errors.Is(err, driver.ErrRefused) {
		return err
	} else if err != nil {
		return driver.NotSent(err)
	}
	return cn.do(ctx, func() error { return cn.relay(ctx, messages) })
}

// sendLarge keeps other calls out of harm's way: the broker answers a message
// over its limit by closing the connection.
func (c *client) sendLarge(ctx context.Context, messages []*amqp.Message) error {
	return c.alone(ctx, func(cn *conn) error {
		results := make(driver.SendErrors, len(messages))
		for i, m := range messages {
			err := onlyResult(cn.relay(ctx, messages[i:i+1]))
			if err == nil {
				continue
			}
			if condition(err) == amqp.ErrCondDecodeError {
				err = driver.Refused(fmt.Errorf("a body of %d bytes is over the connector's wireFormat.maxFrameSize: %w", len(m.GetData()), err))
			}
			results[i] = err
			abandon(results[i+1:])
			return results
		}
		return nil
	})
}

// relay sends messages without waiting for each, and then collects the outcomes.
// Each call has a link to itself, so a full destination uses up no other's credit.
func (cn *conn) relay(ctx context.Context, messages []*amqp.Message) error {
	sender, err := cn.takeSender()
	if err != nil {
		return driver.NotSent(err)
	}
	results := make(driver.SendErrors, len(messages))
	receipts := make([]amqp.SendReceipt, 0, len(messages))
	var linkErr error
	for i, m := range messages {
		if ctx.Err() != nil {
			abandon(results[i:])
			break
		}
		receipt, err := sender.SendWithReceipt(untilBroken, m, nil)
		if err != nil {
			results[i], linkErr = err, err
			abandon(results[i+1:])
			break
		}
		receipts = append(receipts, receipt)
	}
	for i := range receipts {
		state, err := receipts[i].Wait(untilBroken)
		if err != nil {
			results[i], linkErr = err, err
		} else if results[i] = outcome(state); isGoneInbox(messages[i], results[i]) {
			results[i] = nil
		}
	}
	if cn.checkSession(linkErr) == nil {
		cn.returnSender(sender)
	}
	if slices.ContainsFunc(results, func(err error) bool { return err != nil }) {
		return results
	}
	return nil
}

var errAbandoned = driver.NotSent(errors.New("the batch was broken off before this message"))

func abandon(results driver.SendErrors) {
	for i := range results {
		results[i] = errAbandoned
	}
}

// outcome is nil only for "accepted". go-amqp's own Send also passes "released" and "modified".
func outcome(state amqp.DeliveryState) error {
	switch state := state.(type) {
	case *amqp.StateAccepted:
		return nil
	case *amqp.StateRejected:
		if state.Error != nil {
			return classify(state.Error)
		}
	}
	return fmt.Errorf("ActiveMQ did not accept the message: its outcome is %T", state)
}

// isGoneInbox reports whether m failed because its temporary destination is gone,
// for which the broker has only its catch-all condition.
func isGoneInbox(m *amqp.Message, err error) bool {
	return err != nil && condition(err) == "failed" && isTemporary(*m.Properties.To)
}

func (cn *conn) takeSender() (*amqp.Sender, error) {
	cn.mu.Lock()
	if last := len(cn.idle) - 1; last >= 0 {
		sender := cn.idle[last]
		cn.idle = cn.idle[:last]
		cn.mu.Unlock()
		return sender, nil
	}
	cn.mu.Unlock()
	return cn.newSender("")
}

func (cn *conn) returnSender(sender *amqp.Sender) {
	cn.mu.Lock()
	defer cn.mu.Unlock()
	cn.idle = append(cn.idle, sender)
}

// sendOne sends a message of the driver's own.
func (c *client) sendOne(ctx context.Context, to string, m *amqp.Message) error {
	m.Properties = &amqp.MessageProperties{MessageID: rand.Text(), To: &to}
	return onlyResult(c.send(ctx, m))
}

// onlyResult unwraps the result of sending one message.
func onlyResult(err error) error {
	if results, ok := errors.AsType[driver.SendErrors](err); ok {
		return results[0]
	}
	return err
}
