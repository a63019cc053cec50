package builtin

// ring is a queue that allocates only to grow or shrink.
type ring[T any] struct {
	// slots has a power of two as its length.
	slots     []T
	head, len int
}

// keptSlots is the size below which shrinking would cost more than it saves.
const keptSlots = 4096

func (r *ring[T]) at(i int) *T { return &r.slots[(r.head+i)&(len(r.slots)-1)] }

func (r *ring[T]) push(v T) {
	if r.len == len(r.slots) {
		r.resize(max(4, 2*r.len))
	}
	*r.at(r.len) = v
	r.len++
}

func (r *ring[T]) pop() T {
	var zero T
	v := *r.at(0)
	*r.at(0) = zero
	r.head++
	r.len--
	if len(r.slots) > keptSlots && r.len < len(r.slots)/8 {
		r.resize(len(r.slots) / 2)
	}
	return v
}

// appendTo appends the contents to s.
func (r *ring[T]) appendTo(s []T) []T {
	for i := range r.len {
		s = append(s, *r.at(i))
	}
	return s
}

func (r *ring[T]) resize(size int) {
	r.slots, r.head = r.appendTo(make([]T, 0, size))[:size], 0
}
