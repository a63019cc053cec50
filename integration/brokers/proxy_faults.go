package brokers

import (
	"io"
	"math/rand/v2"
	"time"

	"github.com/Shopify/toxiproxy/v2/stream"
	"github.com/Shopify/toxiproxy/v2/toxics"
)

// CutSome resets each open connection with the given probability.
func (p *Proxy) CutSome(probability float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		if rand.Float64() < probability {
			reset(l.client)
			reset(l.server)
			delete(p.links, l)
		}
	}
	p.changed.Broadcast()
}

// StallSome stalls each open connection with the given probability, until it is
// called again. Other connections flow, so what a stalled one holds may reach the
// broker after its client has given up on it and sent more by a new one.
func (p *Proxy) StallSome(probability float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.stalled = rand.Float64() < probability
	}
	p.changed.Broadcast()
}

// Degrade passes all traffic through one of Toxiproxy's toxics that keep no
// state, such as latency, bandwidth or the slicer. Nil undoes it.
func (p *Proxy) Degrade(toxic toxics.Toxic) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.toxic = toxic
}

// write gives each chunk a pipe of its own. Toxiproxy's long-lived pipes may drop
// bytes from the middle of a stream when a toxic is removed, which TCP never does.
func (p *Proxy) write(dst io.Writer, data []byte) (err error) {
	p.mu.Lock()
	toxic := p.toxic
	p.mu.Unlock()
	if toxic == nil {
		_, err = dst.Write(data)
		return err
	}
	in, out := make(chan *stream.StreamChunk, 1), make(chan *stream.StreamChunk)
	in <- &stream.StreamChunk{Data: data, Timestamp: time.Now()}
	close(in)
	go toxic.Pipe(toxics.NewToxicStub(in, out))
	for chunk := range out {
		if err == nil {
			_, err = dst.Write(chunk.Data)
		}
	}
	return err
}
