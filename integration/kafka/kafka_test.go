// Package kafka_test tests the Kafka driver on a real broker.
package kafka_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/conformance"
	_ "github.com/ferry/ferry/drivers/kafka"
	"github.com/ferry/ferry/integration/brokers"
	"github.com/ferry/ferry/integration/suite"
)

var backend = suite.New(brokers.Kafka)

func TestMain(m *testing.M) { os.Exit(backend.Main(m)) }

func TestConformance(t *testing.T) {
	backend.Run(t, func(target *conformance.Target, _ *brokers.Broker) {
		plain := plainAt(t, target.URL)
		target.Plain = plain
		target.ShortTimeout = &conformance.ShortTimeout{After: 3 * time.Second, URL: with(target.URL, "session_timeout=3s")}
		target.DropInbox = func(_ context.Context, address string) error {
			topic, _, _ := strings.Cut(address, "/")
			return plain.administer(func(admin sarama.ClusterAdmin) error { return admin.DeleteTopic(topic) })
		}
		target.Extra = append(target.Extra, conformance.RetentionGap(func(_ context.Context, topic core.Object) error {
			return plain.trim(topic.Name)
		}), conformance.ForgottenOffsets(func(_ context.Context, group core.Object) error {
			err := plain.administer(func(admin sarama.ClusterAdmin) error { return admin.DeleteConsumerGroup(group.Name) })
			if errors.Is(err, sarama.ErrGroupIDNotFound) {
				return nil // It has had no member. See TestForgottenOffsets for one that has.
			}
			return err
		}))
	})
}
