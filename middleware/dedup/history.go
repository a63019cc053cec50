package dedup

import "time"

// history holds the latest done keys in a ring, with hash chains that run from
// newer entries to older. An overwritten entry ends its chain, so nothing is ever
// deleted; nor is there a pointer for the collector to follow. A general-purpose
// cache costs as much for each message as all the rest of dedup.
type history struct {
	capacity uint64
	// added counts the entries so far. They are numbered from 1.
	added  uint64
	ring   []entry
	newest []uint64 // by hash; the length is a power of two
}

type entry struct {
	key   digest
	until time.Duration
	older uint64
}

// has reports whether the key's retention lasts beyond now.
func (h *history) has(key digest, now time.Duration) bool {
	if h.added == 0 {
		return false
	}
	overwritten := h.added - uint64(len(h.ring))
	for n := *h.chain(key); n > overwritten; {
		e := h.entry(n)
		if e.key == key {
			return now < e.until
		}
		n = e.older
	}
	return false
}

// add reports whether it displaced a key whose retention had not ended.
func (h *history) add(key digest, until, now time.Duration) (evicted bool) {
	if h.added < h.capacity {
		if len(h.ring) >= len(h.newest)/2 {
			h.growChains()
		}
		h.ring = append(h.ring, entry{until: now})
	}
	h.added++
	e := h.entry(h.added)
	evicted = now < e.until
	e.key, e.until = key, until
	h.link(h.added)
	return evicted
}

// growChains is called only before the ring is full.
func (h *history) growChains() {
	h.newest = make([]uint64, max(2*len(h.newest), 64))
	for n := range h.added {
		h.link(n + 1)
	}
}

func (h *history) link(n uint64) {
	e := h.entry(n)
	chain := h.chain(e.key)
	e.older, *chain = *chain, n
}

func (h *history) entry(n uint64) *entry { return &h.ring[(n-1)%h.capacity] }

func (h *history) chain(key digest) *uint64 { return &h.newest[key[0]&uint64(len(h.newest)-1)] }
