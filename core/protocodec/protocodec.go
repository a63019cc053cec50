// Package protocodec encodes message bodies as Protocol Buffers.
package protocodec

import (
	"fmt"
	"reflect"

	"google.golang.org/protobuf/proto"

	"github.com/ferry/ferry/core"
)

// Codec is the binary encoding. Use it with pointers to generated types, as in
// core.TypedWith[*pb.Order].
var Codec core.Codec = codec{}

type codec struct{}

func (codec) ContentType() string { return "application/protobuf" }

func (codec) Marshal(v any) ([]byte, error) {
	m, ok := v.(proto.Message)
	if !ok {
		return nil, fmt.Errorf("protocodec: %T is not a pointer to a Protobuf message", v)
	}
	return proto.Marshal(m)
}

// Unmarshal takes a message, or a pointer to one that it allocates, which is what
// the typed layer passes.
func (codec) Unmarshal(data []byte, v any) error {
	target := reflect.ValueOf(v)
	if target.Kind() != reflect.Pointer || target.IsNil() {
		return fmt.Errorf("protocodec: cannot decode into %T: it is nil or not a pointer", v)
	}
	if m, ok := v.(proto.Message); ok {
		return proto.Unmarshal(data, m)
	}
	slot := target.Elem()
	if _, ok := slot.Interface().(proto.Message); !ok || slot.Kind() != reflect.Pointer {
		return fmt.Errorf("protocodec: %s is not a pointer to a Protobuf message", slot.Type())
	}
	slot.Set(reflect.New(slot.Type().Elem()))
	return proto.Unmarshal(data, slot.Interface().(proto.Message))
}
