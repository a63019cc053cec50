package wire

import (
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

// buffers has a size for each power of two. gRPC's own pool has none from 32 KiB
// to 1 MiB, so it would clear a megabyte for every batch.
var buffers = mem.NewTieredBufferPool(1<<12, 1<<13, 1<<14, 1<<15, 1<<16, 1<<17, 1<<18, 1<<19, 1<<20)

// Codec is gRPC's protobuf codec, with buffers that fit batches.
type Codec struct{}

// Name is the content subtype.
func (Codec) Name() string { return "proto" }

// Marshal encodes a [proto.Message].
func (Codec) Marshal(v any) (mem.BufferSlice, error) {
	m := v.(proto.Message)
	size, sized := proto.Size(m), proto.MarshalOptions{UseCachedSize: true}
	if mem.IsBelowBufferPoolingThreshold(size) {
		data, err := sized.Marshal(m)
		return mem.BufferSlice{mem.SliceBuffer(data)}, err
	}
	data := buffers.Get(size)
	_, err := sized.MarshalAppend((*data)[:0], m)
	return mem.BufferSlice{mem.NewBuffer(data, buffers)}, err
}

// Unmarshal decodes a [proto.Message], which keeps none of data.
func (Codec) Unmarshal(data mem.BufferSlice, v any) error {
	whole := data.MaterializeToBuffer(buffers)
	defer whole.Free()
	return proto.Unmarshal(whole.ReadOnlyData(), v.(proto.Message))
}
