package brokers

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A JMSChar is a Java char.
type JMSChar uint16

// A JMSMessage is a TextMessage, a BytesMessage or a MapMessage, as a Java client sees it.
type JMSMessage struct {
	Text bool // a TextMessage, with Body in UTF-8
	Body []byte
	// Map makes it a MapMessage, for sending only. It holds what Properties does, and [JMSChar].
	Map map[string]any

	ID            string // ignored when sending
	CorrelationID string
	Type          string
	ReplyTo       string // a destination

	// Properties holds string, bool, int8, int16, int32, int64, float32 and
	// float64 values. A received one may also be []byte, and the client and
	// the broker add their own, such as JMSXDeliveryCount.
	Properties map[string]any
}

// JMSSend sends persistent messages to ActiveMQ from a Java client over OpenWire.
// A destination is "queue://NAME" or "topic://NAME".
func (b *Broker) JMSSend(ctx context.Context, destination string, messages ...JMSMessage) error {
	if err := b.only(ActiveMQ); err != nil {
		return err
	}
	var lines []byte
	for _, m := range messages {
		line, err := formatJMS(m)
		if err != nil {
			return fmt.Errorf("brokers: JMS send: %w", err)
		}
		lines = append(lines, line+"\n"...)
	}
	file := "/tmp/jms-" + rand.Text()
	if err := b.container.CopyToContainer(ctx, lines, file, 0o644); err != nil {
		return fmt.Errorf("brokers: JMS send: %w", err)
	}
	_, err := b.Exec(ctx, "bash", configDir+"/jms.sh", "send", destination, file)
	return err
}

// JMSReceive takes up to n messages with a Java client, and returns fewer if wait
// passes first. The client needs about a second to connect, so read from a queue:
// a topic keeps nothing for it.
func (b *Broker) JMSReceive(ctx context.Context, destination string, n int, wait time.Duration) ([]JMSMessage, error) {
	if err := b.only(ActiveMQ); err != nil {
		return nil, err
	}
	out, err := b.Exec(ctx, "bash", configDir+"/jms.sh", "receive", destination,
		strconv.Itoa(n), strconv.FormatInt(wait.Milliseconds(), 10))
	if err != nil {
		return nil, err
	}
	var messages []JMSMessage
	for line := range strings.Lines(out) {
		if fields, ok := strings.CutPrefix(line, "message "); ok {
			m, err := parseJMS(fields)
			if err != nil {
				return nil, fmt.Errorf("brokers: JMS receive: %w", err)
			}
			messages = append(messages, m)
		}
	}
	return messages, nil
}

// headers maps the JMS headers to m's fields.
func (m *JMSMessage) headers() map[string]*string {
	return map[string]*string{
		"JMSMessageID":     &m.ID,
		"JMSCorrelationID": &m.CorrelationID,
		"JMSType":          &m.Type,
		"JMSReplyTo":       &m.ReplyTo,
	}
}

// formatJMS writes the line format that Jms.java describes.
func formatJMS(m JMSMessage) (string, error) {
	var fields []string
	add := func(kind, name, value string) {
		encode := base64.StdEncoding.EncodeToString
		fields = append(fields, kind+":"+encode([]byte(name))+":"+encode([]byte(value)))
	}
	switch {
	case m.Map != nil:
		add("map", "", "")
	case m.Text:
		add("text", "", string(m.Body))
	default:
		add("bytes", "", string(m.Body))
	}
	m.ID = ""
	for name, value := range m.headers() {
		if *value != "" {
			add("header", name, *value)
		}
	}
	for prefix, values := range map[string]map[string]any{"": m.Properties, "entry-": m.Map} {
		for name, value := range values {
			class := javaClass(value)
			if class == "" {
				return "", fmt.Errorf("%q: JMS has no %T", name, value)
			}
			add(prefix+class, name, fmt.Sprint(value))
		}
	}
	return strings.Join(fields, " "), nil
}

func parseJMS(line string) (JMSMessage, error) {
	m := JMSMessage{Properties: make(map[string]any)}
	for field := range strings.FieldsSeq(line) {
		kind, rest, _ := strings.Cut(field, ":")
		encodedName, encodedValue, _ := strings.Cut(rest, ":")
		name, err := base64.StdEncoding.DecodeString(encodedName)
		if err != nil {
			return m, err
		}
		value, err := base64.StdEncoding.DecodeString(encodedValue)
		if err != nil {
			return m, err
		}
		switch kind {
		case "text", "bytes":
			m.Text, m.Body = kind == "text", value
		case "header":
			*m.headers()[string(name)] = string(value)
		default:
			if m.Properties[string(name)], err = parseJava(kind, string(value)); err != nil {
				return m, fmt.Errorf("property %q: %w", name, err)
			}
		}
	}
	return m, nil
}

func javaClass(value any) string {
	switch value.(type) {
	case string:
		return "String"
	case JMSChar:
		return "Character"
	case bool:
		return "Boolean"
	case int8:
		return "Byte"
	case int16:
		return "Short"
	case int32:
		return "Integer"
	case int64:
		return "Long"
	case float32:
		return "Float"
	case float64:
		return "Double"
	}
	return ""
}

func parseJava(class, s string) (any, error) {
	switch class {
	case "String":
		return s, nil
	case "Binary":
		return []byte(s), nil
	case "Boolean":
		return scan[bool](s)
	case "Byte":
		return scan[int8](s)
	case "Short":
		return scan[int16](s)
	case "Integer":
		return scan[int32](s)
	case "Long":
		return scan[int64](s)
	case "Float":
		return scan[float32](s)
	case "Double":
		return scan[float64](s)
	}
	return nil, fmt.Errorf("unexpected Java class %s", class)
}

func scan[T any](s string) (T, error) {
	var v T
	_, err := fmt.Sscan(s, &v)
	return v, err
}
