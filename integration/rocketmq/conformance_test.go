package rocketmq

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/conformance"
	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/integration/brokers"
)

func TestConformance(t *testing.T) {
	backend.Run(t, func(target *conformance.Target, b *brokers.Broker) {
		config, err := driver.ParseURL(target.URL)
		must(t, err)
		if b == nil {
			target.ShortTimeout = shortTimeout(target.URL)
			return
		}
		target.ShortTimeout = shortTimeout(b.URL)
		target.Plain = plainClient{config.Hosts[0]}
		target.DropInbox = func(ctx context.Context, address string) error {
			topic, _, _ := strings.Cut(address, ":")
			_, err := mqadmin(ctx, b, "deleteTopic", "-c", brokers.RocketMQCluster, "-t", topic)
			return err
		}
		retention := conformance.RetentionGap(func(ctx context.Context, topic core.Object) error { return expire(ctx, b, topic.Name) })
		retention.Alone = true // All topics share one log.
		target.Extra = append(target.Extra, retention, conformance.ForgottenOffsets(func(ctx context.Context, group core.Object) error {
			_, err := mqadmin(ctx, b, "deleteSubGroup", "-b", b.RocketMQBrokerAddr(), "-g", group.Name, "-r", "true")
			return err
		}))
	})
}

func shortTimeout(url string) *conformance.ShortTimeout {
	separator := "?"
	if strings.Contains(url, "?") {
		separator = "&"
	}
	return &conformance.ShortTimeout{After: 3 * time.Second, URL: url + separator + "session_timeout=3s"}
}

type plainClient struct{ nameServer string }

func (p plainClient) Write(ctx context.Context, queue core.Object, msgs ...conformance.PlainMessage) error {
	j := job{NameServer: p.nameServer, Topic: queue.Name}
	for _, m := range msgs {
		properties := map[string]string{}
		for name, value := range m.Headers {
			properties[name] = fmt.Sprint(value)
		}
		j.Messages = append(j.Messages, plainMessage{Body: m.Body, Properties: properties})
	}
	_, err := runChild(ctx, "produce", j)
	return err
}

func (p plainClient) Read(ctx context.Context, queue core.Object, n int) ([]conformance.PlainMessage, error) {
	out, err := runChild(ctx, "consume", job{NameServer: p.nameServer, Topic: queue.Name, Group: unique("plain"), Count: n})
	var msgs []conformance.PlainMessage
	for _, m := range out.Messages {
		headers := map[string]any{}
		for name, value := range m.Properties {
			headers[name] = value
		}
		msgs = append(msgs, conformance.PlainMessage{Body: m.Body, Headers: headers})
	}
	return msgs, err
}

// expire has the broker's retention delete every message that it has stored, and
// waits until a topic shows it. The broker deletes whole files of its log by
// their age, and never the newest.
func expire(ctx context.Context, b *brokers.Broker, topic string) error {
	const logFiles = "/home/rocketmq/ferry/store/commitlog"
	bus, err := core.Open(ctx, scratch(b))
	if err != nil {
		return err
	}
	defer bus.Close(ctx)
	before, err := b.Exec(ctx, "ls", logFiles)
	filler := &core.Message{Body: make([]byte, core.DefaultMaxBody)}
	for now := before; err == nil && now == before; now, err = b.Exec(ctx, "ls", logFiles) {
		// The broker makes each file while the one before it is in use, so a new one means that it has moved on.
		if err := bus.Publish(ctx, core.Queue("filler"), filler, filler, filler, filler, filler, filler, filler, filler); err != nil {
			return err
		}
	}
	if err != nil {
		return err
	}
	if _, err := b.Exec(ctx, "bash", "-c", "ls -d "+logFiles+"/* | head -n -2 | xargs touch -d '1 year ago'"); err != nil {
		return err
	}
	if _, err := mqadmin(ctx, b, "deleteExpiredCommitLog", "-b", b.RocketMQBrokerAddr()); err != nil {
		return err
	}
	for {
		status, err := mqadmin(ctx, b, "topicStatus", "-t", topic)
		if err != nil || allExpired(status) {
			return err
		}
	}
}

// allExpired reads rows of broker, queue, first offset and end.
func allExpired(status string) bool {
	for line := range strings.Lines(status) {
		if row := strings.Fields(line); len(row) >= 4 && row[0] == brokers.RocketMQBrokerName && row[2] != row[3] {
			return false
		}
	}
	return strings.Contains(status, brokers.RocketMQBrokerName)
}
