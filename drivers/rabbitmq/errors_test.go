package rabbitmq

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAStreamsElectionIsNoRefusal(t *testing.T) {
	for reason, want := range map[string]bool{
		"stream queue 'c' in vhost '/' does not have a running replica on the local node": false,
		"inequivalent arg 'durable' for queue 'c' in vhost '/'":                           true,
	} {
		if got := isRefusal(&amqp.Error{Server: true, Code: amqp.PreconditionFailed, Reason: "PRECONDITION_FAILED - " + reason}); got != want {
			t.Errorf("%s: refusal is %v, want %v", reason, got, want)
		}
	}
}
