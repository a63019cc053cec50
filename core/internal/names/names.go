// Package names gives each source one text form, and names the queues that the
// engine keeps beside it. Both are stored on brokers, so neither may change.
package names

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/ferry/ferry/core/driver"
)

// Role is the job of one of the engine's queues.
type Role string

const (
	// Dead holds a source's dead letters.
	Dead Role = "dead"
	// Retry holds a source's retries and redrives.
	Retry Role = "retry"
	// High holds a queue's high-priority messages.
	High Role = "high"
	// Delay holds the messages that are on their way to a destination.
	Delay Role = "delay"
)

// Of returns the queue that has this role for src.
func (r Role) Of(src driver.Source) driver.Source {
	name := driver.EnginePrefix + string(r) + ":" + Format(src)
	return driver.Source{Destination: driver.Destination{Kind: driver.Queue, Name: name}}
}

// RoleOf returns the role of a destination and the text form of the source that
// it serves. The role is empty if the destination is not the engine's.
func RoleOf(d driver.Destination) (role Role, served string) {
	rest, ok := strings.CutPrefix(d.Name, driver.EnginePrefix)
	if !ok || d.Attached || d.Kind != driver.Queue {
		return "", ""
	}
	word, served, _ := strings.Cut(rest, ":")
	return Role(word), served
}

var kindWords = map[driver.Kind]string{driver.Queue: "queue", driver.Topic: "topic", driver.Reply: "reply"}

const attachedWord = "attached-"

// Format returns the text form of src, such as "topic:orders:billing".
func Format(src driver.Source) string {
	if role, served := RoleOf(src.Destination); role != "" {
		return string(role) + ":" + served
	}
	text := kindWords[src.Kind] + ":" + url.QueryEscape(src.Name)
	if src.Attached {
		text = attachedWord + text
	}
	if src.Group != "" {
		text += ":" + url.QueryEscape(src.Group)
	}
	return text
}

// maxText has room for an attached topic and group, escaped, and a few roles.
const maxText = 1600

// Parse is the inverse of [Format].
func Parse(text string) (driver.Source, error) {
	if len(text) > maxText {
		return driver.Source{}, fmt.Errorf("%w: a name of %d bytes", driver.ErrInvalid, len(text))
	}
	word, rest, _ := strings.Cut(text, ":")
	switch role := Role(word); role {
	case Dead, Retry, High, Delay:
		served, err := Parse(rest)
		if err == nil && role != Delay && !served.Durable() {
			err = fmt.Errorf("%w: only a queue or a group has dead letters, not %q", driver.ErrInvalid, rest)
		}
		return role.Of(served), err
	}

	var src driver.Source
	word, src.Attached = strings.CutPrefix(word, attachedWord)
	for kind, kindWord := range kindWords {
		if word == kindWord {
			src.Kind = kind
		}
	}
	name, group, grouped := strings.Cut(rest, ":")
	var nameErr, groupErr error
	src.Name, nameErr = url.QueryUnescape(name)
	src.Group, groupErr = url.QueryUnescape(group)
	if src.Kind == 0 || nameErr != nil || groupErr != nil || grouped && src.Kind != driver.Topic || src.Attached && src.Kind == driver.Reply {
		return src, fmt.Errorf("%w: %q is not written as queue:NAME, topic:NAME, topic:NAME:GROUP, live:NAME or dead:SOURCE", driver.ErrInvalid, text)
	}
	if err := Check(src.Destination, src.Name); err != nil || !grouped {
		return src, err
	}
	return src, Check(src.Destination, src.Group)
}

// Check checks the name of d, or of a group on it.
func Check(d driver.Destination, name string) error {
	if !d.Attached && d.Kind != driver.Reply {
		return driver.CheckName(name)
	}
	if name == "" || len(name) > 255 {
		return fmt.Errorf("%w: an attached name or a reply address has 1 to 255 bytes, not %d", driver.ErrInvalid, len(name))
	}
	return nil
}
