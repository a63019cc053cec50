package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ferry/ferry/core"
)

const (
	forms  = core.Topic("forms")
	markup = `<img src=x onerror="window.injected=1"><script>window.injected=1</script>`
)

// hostile publishes four awkward messages to topic:forms, and leaves them as the
// dead letters of queue:uploads.
func hostile(ctx context.Context, bus *core.Bus) {
	const uploads = core.Queue("uploads")
	msgs := []*core.Message{
		{ID: markup, Key: markup, Subject: markup, CorrelationID: markup, Headers: map[string]string{markup: markup}, Body: []byte(markup)},
		{ID: "\xff\x00id", Body: []byte("bell\a escape\x1b[2J reversed\u202e latin\xe9 literal\\x07")},
		{ID: "\xfe\x00id", Body: []byte(strings.Repeat("x", core.DefaultMaxBody))},
		{ID: "json", Body: []byte(`{"id":12345678901234567890,"note":"a, b: {c}"}`)},
	}
	must(bus.Declare(ctx, forms.Group("archive")))
	must(bus.Publish(ctx, forms, msgs...))
	sub, err := bus.Subscribe(ctx, uploads)
	must(err)
	must(bus.Publish(ctx, uploads, msgs...))
	for range msgs {
		d, err := sub.Receive(ctx)
		must(err)
		d.Fail(core.Permanent(errors.New(markup)))
	}
	must(sub.Drain(ctx))
}

// flood publishes 5,000 messages to topic:forms at once.
func flood(ctx context.Context, bus *core.Bus) {
	msgs := make([]*core.Message, 5000)
	for i := range msgs {
		msgs[i] = &core.Message{Key: "flood", Body: fmt.Appendf(nil, "flood %d", i+1)}
	}
	must(bus.Publish(ctx, forms, msgs...))
}

// crowd declares 1,000 groups.
func crowd(ctx context.Context, bus *core.Bus) {
	for i := range 1000 {
		must(bus.Declare(ctx, core.Topic("tenants").Group(fmt.Sprint("tenant-", i+1))))
	}
}
