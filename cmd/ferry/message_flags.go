package main

import (
	"cmp"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/cmd/ferry/internal/pump"
	"github.com/ferry/ferry/core"
)

// maxBodyFile keeps a wrong file from filling the memory. The bus has its own limit.
const maxBodyFile = 128 << 20

// messageFlags are the parts of a message that the command line can give.
type messageFlags struct {
	id, key, subject, correlationID, file string
	headers                               []string
	delay, ttl                            time.Duration
	high                                  bool
}

// add registers the flags that pub and call share.
func (f *messageFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.id, "id", "", "the message's ID, in place of a fresh one")
	flags.StringVarP(&f.key, "key", "k", "", "messages with one key stay in order")
	flags.StringVarP(&f.subject, "subject", "s", "", "a dotted label, such as eu.order.paid")
	flags.StringVar(&f.correlationID, "correlation-id", "", "ties the message to others")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "a header, as `NAME=VALUE`; may be repeated")
	flags.StringVarP(&f.file, "file", "f", "", "send this `file` as one body; - is standard input")
}

func (f *messageFlags) check(bodies []string) error {
	for _, header := range f.headers {
		if name, _, ok := strings.Cut(header, "="); !ok || name == "" {
			// Its text is not quoted, since a header may hold a credential.
			return usagef("write --header as NAME=VALUE")
		}
	}
	switch {
	case f.file != "" && len(bodies) > 0:
		return usagef("give a body or --file, not both")
	case f.delay < 0 || f.ttl < 0:
		return usagef("--delay and --ttl cannot be negative")
	}
	return nil
}

// fill gives m what the flags say, wherever it has nothing of its own.
func (f *messageFlags) fill(m *core.Message) *core.Message {
	m.ID, m.Key = cmp.Or(m.ID, f.id), cmp.Or(m.Key, f.key)
	m.Subject, m.CorrelationID = cmp.Or(m.Subject, f.subject), cmp.Or(m.CorrelationID, f.correlationID)
	if m.Headers == nil && len(f.headers) > 0 {
		m.Headers = make(map[string]string, len(f.headers))
	}
	for _, header := range f.headers {
		name, value, _ := strings.Cut(header, "=")
		if _, has := m.Headers[name]; !has {
			m.Headers[name] = value
		}
	}
	if f.delay > 0 && m.DeliverAt.IsZero() {
		m.DeliverAt = time.Now().Add(f.delay)
	}
	if f.ttl > 0 && m.ExpiresAt.IsZero() {
		m.ExpiresAt = time.Now().Add(f.delay + f.ttl)
	}
	if f.high {
		m.Priority = core.High
	}
	return m
}

// messages returns one for each body, or the one that --file holds.
func (f *messageFlags) messages(cmd *cobra.Command, bodies []string) (msgs []*core.Message, err error) {
	if f.file != "" {
		body, err := readBody(cmd, f.file)
		return []*core.Message{f.fill(&core.Message{Body: body})}, err
	}
	for _, body := range bodies {
		msgs = append(msgs, f.fill(&core.Message{Body: []byte(body)}))
	}
	return msgs, nil
}

func readBody(cmd *cobra.Command, path string) ([]byte, error) {
	in := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, usagef("%w", err)
		}
		defer file.Close()
		in = file
	}
	body, err := io.ReadAll(io.LimitReader(pump.Interruptible(cmd.Context(), in), maxBodyFile+1))
	if len(body) > maxBodyFile {
		return nil, usagef("%s has more than %d MiB", path, maxBodyFile>>20)
	}
	return body, err
}
