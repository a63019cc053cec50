package core

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
)

// HeaderContentType names the codec of a body that a [TypedPublisher] wrote.
const HeaderContentType = "content-type"

// Codec turns values into bodies and back.
type Codec interface {
	ContentType() string
	Marshal(v any) ([]byte, error)
	// Unmarshal is given a pointer to the handler's type.
	Unmarshal(data []byte, v any) error
}

// JSON is the default codec.
var JSON Codec = jsonCodec{}

type jsonCodec struct{}

func (jsonCodec) ContentType() string           { return "application/json" }
func (jsonCodec) Marshal(v any) ([]byte, error) { return json.Marshal(v) }
func (jsonCodec) Unmarshal(data []byte, v any) error {
	return json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), v)
}

// Typed returns a handler that decodes a JSON body for h. A body that does not
// decode is dead-lettered at once.
func Typed[T any](h func(ctx context.Context, v T, m *Message) error) Handler {
	return TypedWith(JSON, h)
}

// TypedWith is [Typed] with another codec.
func TypedWith[T any](codec Codec, h func(ctx context.Context, v T, m *Message) error) Handler {
	return func(ctx context.Context, m *Message) error {
		var v T
		if err := codec.Unmarshal(m.Body, &v); err != nil {
			return Permanent(fmt.Errorf("cannot decode the body as %T: %w", v, err))
		}
		return h(ctx, v, m)
	}
}

// TypedPublisher publishes values of one type to one destination.
type TypedPublisher[T any] struct {
	Publisher Publisher
	To        Destination
	// Codec is [JSON] if it is nil.
	Codec Codec
	// ID, Key and Subject, where they are not nil, give those of a value's message.
	ID, Key, Subject func(T) string
}

// Publish publishes the values in one call. If one does not encode, none is sent.
func (p TypedPublisher[T]) Publish(ctx context.Context, values ...T) error {
	codec := p.Codec
	if codec == nil {
		codec = JSON
	}
	msgs := make([]*Message, len(values))
	for i, v := range values {
		body, err := codec.Marshal(v)
		if err != nil {
			return whichMessage(i, len(values), fmt.Errorf("%w: cannot encode %T: %w", ErrInvalid, v, err))
		}
		field := func(of func(T) string) string {
			if of == nil {
				return ""
			}
			return of(v)
		}
		msgs[i] = &Message{
			ID: field(p.ID), Key: field(p.Key), Subject: field(p.Subject),
			Headers: map[string]string{HeaderContentType: codec.ContentType()}, Body: body,
		}
	}
	return p.Publisher.Publish(ctx, p.To, msgs...)
}
