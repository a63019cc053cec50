package activemq

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"

	"github.com/Azure/go-amqp"

	"github.com/ferry/ferry/core/driver"
)

const connectorHint = `Ferry needs the broker's AMQP connector, which recent releases ship turned off: add ` +
	`<transportConnector name="amqp" uri="amqp://0.0.0.0:5672"/> to <transportConnectors> in conf/activemq.xml, ` +
	`restart the broker, and give that port in the URL`

// explainDial names the likely fix. go-amqp gives handshake errors no types.
func explainDial(err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, plain := errors.AsType[tls.RecordHeaderError](err)
	switch text := err.Error(); {
	case untrusted, strings.Contains(text, "remote error: tls:"):
		return driver.Refused(err)
	case strings.Contains(text, "auth failed"):
		return driver.Refused(errors.New("ActiveMQ did not accept the user and password"))
	case plain:
		return fmt.Errorf("%w; the port does not speak TLS, which needs an amqp+ssl:// connector", err)
	case strings.Contains(text, `unexpected protocol "\x15\x03`):
		return errors.New("the port speaks TLS; add tls=true to the URL")
	case errors.Is(err, io.EOF):
		return fmt.Errorf("the broker hung up (%w); if the port speaks TLS, add tls=true to the URL", err)
	case strings.Contains(text, "unexpected protocol"):
		return errors.New("the port does not speak AMQP 1.0 (61616 is OpenWire); " + connectorHint)
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%w; is the broker running? %s", err, connectorHint)
	}
	return classify(err)
}

// classify marks the answers that asking again will not change.
func classify(err error) error {
	switch condition(err) {
	case amqp.ErrCondUnauthorizedAccess, amqp.ErrCondInvalidField, amqp.ErrCondMessageSizeExceeded:
		if !errors.Is(err, driver.ErrRefused) {
			return driver.Refused(err)
		}
	}
	return err
}

// condition returns the broker's code for err, or "".
func condition(err error) amqp.ErrCond {
	if remote, ok := errors.AsType[*amqp.Error](err); ok {
		return remote.Condition
	}
	return ""
}

func unauthorized(err error) bool { return condition(err) == amqp.ErrCondUnauthorizedAccess }

func invalid(format string, args ...any) error {
	return driver.Refused(fmt.Errorf("%w: %s", driver.ErrInvalid, fmt.Sprintf(format, args...)))
}
