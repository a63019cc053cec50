package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
)

// errNoTopic is the metadata's word that a topic does not exist. It is not a
// [driver.MissingError], since declaring again may mend it.
var errNoTopic = errors.New("no such topic")

// failure turns a broker's error code into an error that says what was asked, or nil.
func failure(code sarama.KError, action, name string) error {
	if code == sarama.ErrNoError {
		return nil
	}
	return classify(fmt.Errorf("kafka: %s %q: %w", action, name, code))
}

// explain adds the broker's own words, if it gave any.
func explain(err error, message *string) error {
	if err == nil || message == nil || *message == "" {
		return err
	}
	return fmt.Errorf("%w: %.300q", err, *message)
}

// classify marks what asking again cannot mend.
func classify(err error) error {
	if isRefusal(err) {
		return driver.Refused(err)
	}
	return err
}

func isRefusal(err error) bool {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return true
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return true // a TLS alert
	}
	if _, unsendable := errors.AsType[sarama.PacketEncodingError](err); unsendable {
		return true
	}
	switch codeOf(err) {
	case sarama.ErrTopicAuthorizationFailed, sarama.ErrGroupAuthorizationFailed, sarama.ErrClusterAuthorizationFailed,
		sarama.ErrSASLAuthenticationFailed, sarama.ErrUnsupportedSASLMechanism, sarama.ErrIllegalSASLState,
		sarama.ErrMessageSizeTooLarge, sarama.ErrMessageSetSizeTooLarge, sarama.ErrInvalidRecord, sarama.ErrInvalidTimestamp,
		sarama.ErrInvalidTopic, sarama.ErrInvalidPartitions, sarama.ErrInvalidReplicationFactor, sarama.ErrInvalidConfig,
		sarama.ErrPolicyViolation, sarama.ErrTopicDeletionDisabled, sarama.ErrInvalidRequest, sarama.ErrInvalidRequiredAcks,
		sarama.ErrUnsupportedVersion, sarama.ErrUnsupportedForMessageFormat, sarama.ErrUnsupportedCompressionType,
		sarama.ErrInvalidGroupId, sarama.ErrInvalidSessionTimeout, sarama.ErrInconsistentGroupProtocol, sarama.ErrGroupMaxSizeReached:
		return true
	}
	return false
}

// isUnsettled reports an answer from a cluster whose leaders are moving or loading.
func isUnsettled(err error) bool {
	switch codeOf(err) {
	case sarama.ErrUnknownTopicOrPartition, sarama.ErrLeaderNotAvailable, sarama.ErrNotLeaderForPartition,
		sarama.ErrReplicaNotAvailable, sarama.ErrKafkaStorageError, sarama.ErrOffsetNotAvailable,
		sarama.ErrFencedLeaderEpoch, sarama.ErrUnknownLeaderEpoch, sarama.ErrNotController, sarama.ErrRequestTimedOut,
		sarama.ErrOffsetsLoadInProgress, sarama.ErrConsumerCoordinatorNotAvailable, sarama.ErrNotCoordinatorForConsumer,
		sarama.ErrUnstableOffsetCommit, sarama.ErrThrottlingQuotaExceeded:
		return true
	}
	return false
}

func codeOf(err error) sarama.KError {
	code, _ := errors.AsType[sarama.KError](err)
	return code
}

// patience is how long one call waits for a cluster to settle.
const patience = 30 * time.Second

// backoff spaces the tries of one call. The zero value is ready.
type backoff struct {
	since time.Time
	pause time.Duration
}

// wait pauses, and returns an error instead once ctx or patience has ended.
func (b *backoff) wait(ctx context.Context, cause error) error {
	if b.since.IsZero() {
		b.since = time.Now()
	} else if time.Since(b.since) > patience {
		return cause
	}
	b.pause = min(b.pause*3/2+5*time.Millisecond, 250*time.Millisecond)
	if err := sleep(ctx, b.pause); err != nil {
		return fmt.Errorf("%w, after %s", err, cause.Error())
	}
	return nil
}

// settle repeats try while the cluster is unsettled.
func settle(ctx context.Context, try func() error) error {
	var b backoff
	for {
		err := try()
		if !isUnsettled(err) {
			return err
		}
		if err := b.wait(ctx, err); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// signal wakes the reader of a channel that holds one value.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
