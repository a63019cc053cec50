package dedup

import (
	"context"
	"hash/maphash"
	"math"
	"sync"
	"time"
)

const defaultCapacity = 100_000

// MemoryStore is a [Store] for one process, and forgets everything when that ends.
type MemoryStore struct {
	seeds [2]maphash.Seed
	epoch time.Time

	mu      sync.Mutex
	held    map[digest]holder
	done    history
	evicted int64
}

// digest stands for a key, so that an entry's size does not depend on the key's.
// At 128 randomly seeded bits, a collision is not a practical concern.
type digest [2]uint64

type holder struct {
	token int64
	until time.Duration
}

// MemoryOption configures [NewMemoryStore].
type MemoryOption func(*MemoryStore)

// WithCapacity sets how many done keys are kept, at about 60 bytes each. The
// default, also for zero or less, is 100,000. Running claims are never evicted.
func WithCapacity(keys int) MemoryOption {
	return func(s *MemoryStore) {
		if keys > 0 {
			s.done.capacity = uint64(keys)
		}
	}
}

// NewMemoryStore returns an empty store. When it is full it forgets the key that
// was done first; see [MemoryStore.Evicted].
func NewMemoryStore(opts ...MemoryOption) *MemoryStore {
	s := &MemoryStore{
		seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		epoch: time.Now(),
		held:  make(map[digest]holder),
		done:  history{capacity: defaultCapacity},
	}
	for _, opt := range opts {
		opt(s)
	}
	return s
}

// Evicted counts the keys that were forgotten before their retention ended. If it
// grows, duplicates are caught for a shorter time than was asked for.
func (s *MemoryStore) Evicted() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.evicted
}

// Claim implements [Store].
func (s *MemoryStore) Claim(_ context.Context, c Claim, lease time.Duration) (State, error) {
	key, now := s.digest(c.Key), time.Since(s.epoch)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.done.has(key, now) {
		return Done, nil
	}
	if s.heldByAnother(key, c, now) {
		return Busy, nil
	}
	s.held[key] = holder{c.Token, later(now, lease)}
	return Claimed, nil
}

// Renew implements [Store].
func (s *MemoryStore) Renew(_ context.Context, claims []Claim, lease time.Duration) ([]bool, error) {
	held, until := make([]bool, len(claims)), later(time.Since(s.epoch), lease)
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, c := range claims {
		key := s.digest(c.Key)
		if h, ok := s.held[key]; ok && h.token == c.Token {
			s.held[key], held[i] = holder{c.Token, until}, true
		}
	}
	return held, nil
}

// Complete implements [Store].
func (s *MemoryStore) Complete(_ context.Context, c Claim, retention time.Duration) error {
	key, now := s.digest(c.Key), time.Since(s.epoch)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.heldByAnother(key, c, now) {
		return ErrLeaseLost
	}
	delete(s.held, key)
	if !s.done.has(key, now) && s.done.add(key, later(now, retention), now) {
		s.evicted++
	}
	return nil
}

// Release implements [Store].
func (s *MemoryStore) Release(_ context.Context, c Claim) error {
	key := s.digest(c.Key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held[key].token == c.Token {
		delete(s.held, key)
	}
	return nil
}

func (s *MemoryStore) heldByAnother(key digest, c Claim, now time.Duration) bool {
	h, ok := s.held[key]
	return ok && h.token != c.Token && now < h.until
}

func (s *MemoryStore) digest(k Key) digest {
	return digest{maphash.Comparable(s.seeds[0], k), maphash.Comparable(s.seeds[1], k)}
}

// later adds without overflow, so that the longest duration means for ever.
func later(now, d time.Duration) time.Duration {
	return now + min(d, math.MaxInt64-max(now, 0))
}
