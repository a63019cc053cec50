package rabbitmq

import (
	"errors"
	"fmt"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ferry/ferry/core/driver"
)

// answered reports whether the broker itself gave err, with that reply code.
// The client library uses the same codes for its own guesses.
func answered(err error, code int) bool {
	e, ok := errors.AsType[*amqp.Error](err)
	return ok && e.Server && e.Code == code
}

// says reports whether the broker gave err with that code, and with text in its reason.
func says(err error, code int, text string) bool {
	return answered(err, code) && strings.Contains(err.Error(), text)
}

// classify names the broker in an error of the client library's, and marks it
// if asking again will not help.
func classify(err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("rabbitmq: %w", err)
	if isRefusal(err) {
		return driver.Refused(err)
	}
	return err
}

func isRefusal(err error) bool {
	return answered(err, amqp.AccessRefused) && !says(err, amqp.AccessRefused, "in exclusive use") ||
		answered(err, amqp.PreconditionFailed) && !timedOut(err) && !replicaDown(err) ||
		answered(err, amqp.NotAllowed) && !says(err, amqp.NotAllowed, "limit") ||
		errors.Is(err, amqp.ErrSASL)
}

// timedOut recognises consumer_timeout, which has no code of its own.
func timedOut(err error) bool { return says(err, amqp.PreconditionFailed, "timed out") }

// replicaDown recognises a stream, such as the catalog, that is electing a leader.
func replicaDown(err error) bool { return says(err, amqp.PreconditionFailed, "running replica") }

// absent tells an object that does not exist from a queue whose node is down
// or still starting, which has the same code.
func absent(err error) bool {
	return says(err, amqp.NotFound, "no queue") || says(err, amqp.NotFound, "no exchange")
}
