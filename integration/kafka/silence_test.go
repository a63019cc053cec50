package kafka_test

import (
	"encoding/binary"
	"sync/atomic"
	"testing"

	"github.com/Shopify/toxiproxy/v2/toxics"

	"github.com/ferry/ferry/core"
)

// swallow drops the first request of one type, so that its connection falls silent.
type swallow struct {
	apiKey uint16
	done   atomic.Bool
}

func (s *swallow) Pipe(stub *toxics.ToxicStub) {
	defer stub.Close()
	for chunk := range stub.Input {
		// A request is its size, type, version and correlation ID, and then the client's ID.
		d := chunk.Data
		hit := len(d) > 19 && binary.BigEndian.Uint16(d[4:]) == s.apiKey && string(d[14:19]) == "ferry"
		if !hit || s.done.Swap(true) {
			stub.Output <- chunk
		}
	}
}

func TestALostJoinDoesNotHoldUpTheGroup(t *testing.T) {
	const joinGroup = 11
	s, b := newScene(t), backend.Broker(t)
	defer b.Proxy.Degrade(nil)
	direct, queue := s.open("shards=2"), core.Queue(s.name)
	s.publish(direct, queue, text("first"))
	var old, newcomer tally
	s.handle(s.openAt(with(b.ProxiedURL, "session_timeout=4s", "rebalance_timeout=1h")), queue, old.handle)
	old.await(t, 1)

	lost := &swallow{apiKey: joinGroup}
	b.Proxy.Degrade(lost)
	s.handle(direct, queue, newcomer.handle)
	eventually(t, "the newcomer's share", func() bool {
		s.publish(direct, queue, text("more"))
		return len(newcomer.all()) > 0
	})
	if !lost.done.Load() {
		t.Error("no request was lost")
	}
}
