package queuekit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry/ferry/core/driver"
)

// world records what the kit asks of its links. The drivers test it on brokers.
type world struct {
	t      *testing.T
	spec   driver.Spec
	mu     sync.Mutex
	peers  []*peer
	queues map[int][]*reader // the first is the active one
}

// peer is both the link and the engine of one member.
type peer struct {
	w         *world
	notes     chan []byte
	stop      chan struct{}
	kill      context.CancelFunc
	result    chan error
	listenErr error
	blocked   bool          // announcements hang
	finish    chan struct{} // if not nil, Serve waits for it before it returns

	readies, closes int
}

type reader struct {
	peer    *peer
	shard   int
	lose    func(error)
	serving bool
	fail    chan error
}

func newWorld(t *testing.T, shards int) *world {
	w := &world{t: t, spec: driver.Spec{Shards: shards, Shared: true}, queues: map[int][]*reader{}}
	t.Cleanup(func() {
		for _, p := range w.peers {
			p.kill()
		}
		synctest.Wait()
		for _, p := range w.peers {
			if p.closes != 1 || p.readies != 1 {
				t.Errorf("a member was ready %d times and closed %d times", p.readies, p.closes)
			}
		}
	})
	return w
}

func (w *world) join(adjust ...func(*peer)) *peer {
	ctx, kill := context.WithCancel(context.Background())
	p := &peer{w: w, notes: make(chan []byte, 1<<12), stop: make(chan struct{}), kill: kill, result: make(chan error, 1)}
	for _, f := range adjust {
		f(p)
	}
	w.mu.Lock()
	w.peers = append(w.peers, p)
	w.mu.Unlock()
	req := driver.Membership{Source: driver.Source{Destination: driver.Destination{Kind: driver.Queue}}, Spec: w.spec, Stop: p.stop}
	go func() { p.result <- Consume(ctx, p, req, p, slog.New(slog.DiscardHandler)) }()
	synctest.Wait()
	return p
}

func (w *world) readers(shard int) []*reader {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.queues[shard])
}

// wantBalance checks that each shard has one reader, spread evenly over peers.
func (w *world) wantBalance(peers ...*peer) {
	w.t.Helper()
	load := map[*peer]int{}
	for shard := range w.spec.Shards {
		readers := w.readers(shard)
		if len(readers) != 1 || !slices.Contains(peers, readers[0].peer) {
			w.t.Fatalf("shard %d has %d readers, or a departed one", shard, len(readers))
		}
		load[readers[0].peer]++
	}
	for _, p := range peers {
		if even := w.spec.Shards / len(peers); load[p] != even && load[p] != even+1 {
			w.t.Fatalf("one of %d members has %d of %d shards", len(peers), load[p], w.spec.Shards)
		}
	}
	if n := len(w.readers(driver.AnyShard)); n != len(peers) {
		w.t.Fatalf("%d of %d members read the shared queue", n, len(peers))
	}
}

func (p *peer) Open(_ context.Context, shard int, lose func(error)) (Consumer, error) {
	p.w.mu.Lock()
	defer p.w.mu.Unlock()
	r := &reader{peer: p, shard: shard, lose: lose, fail: make(chan error, 1)}
	p.w.queues[shard] = append(p.w.queues[shard], r)
	return r, nil
}

func (p *peer) ReplyAddress() string         { return "" }
func (p *peer) Listen(context.Context) error { return p.listenErr }
func (p *peer) Close(context.Context)        { p.closes++ }
func (p *peer) Ready(string)                 { p.readies++ }
func (p *peer) Gap(error)                    {}

func (p *peer) Hear(ctx context.Context) ([]byte, error) {
	select {
	case n := <-p.notes:
		return n, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p *peer) Announce(ctx context.Context, n []byte) error {
	if p.blocked {
		<-ctx.Done()
		return ctx.Err()
	}
	p.w.mu.Lock()
	defer p.w.mu.Unlock()
	for _, other := range p.w.peers {
		other.notes <- n
	}
	return nil
}

func (p *peer) Serve(c driver.Claim) {
	r := c.Feed.(watchedFeed).Feed.(*reader)
	r.serving = true
	defer func() { r.serving = false }()
	ctx, cancel := context.WithCancel(c.Lost)
	go func() {
		defer cancel()
		select {
		case <-c.Revoked.Done():
		case <-p.stop:
		}
	}()
	_, _ = c.Feed.Fetch(ctx, nil) // Only its return matters.
	if p.finish != nil {
		<-p.finish
	}
}

func (r *reader) Ack(uint64) {}

func (r *reader) Fetch(ctx context.Context, _ []driver.Delivery) (int, error) {
	select {
	case err := <-r.fail:
		return 0, err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (r *reader) Close(context.Context) error {
	w := r.peer.w
	if r.serving {
		w.t.Errorf("shard %d was closed while it was served", r.shard)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queues[r.shard] = slices.DeleteFunc(w.queues[r.shard], func(other *reader) bool { return other == r })
	return nil
}

func TestMembersComeAndGo(t *testing.T) {
	for seed := range uint64(30) {
		synctest.Test(t, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 5))
			w := newWorld(t, 2+rng.IntN(9))
			present := []*peer{w.join()}
			for range 20 {
				start, victim := time.Now(), rng.IntN(len(present))
				allowed := time.Duration(0) // Only a death waits for a timer.
				switch action := rng.IntN(4); {
				case action < 2 || len(present) == 1:
					present = append(present, w.join())
				case action == 2:
					close(present[victim].stop)
					if err := <-present[victim].result; err != nil {
						t.Fatalf("seed %d: leaving gave %v", seed, err)
					}
					present = slices.Delete(present, victim, victim+1)
				default:
					present[victim].kill()
					if err := <-present[victim].result; !errors.Is(err, context.Canceled) {
						t.Fatalf("seed %d: dying gave %v", seed, err)
					}
					present = slices.Delete(present, victim, victim+1)
					allowed = silenceLimit + heartbeatInterval
					time.Sleep(allowed)
				}
				w.wantBalance(present...)
				if took := time.Since(start); took > allowed {
					t.Fatalf("seed %d: a step took %v", seed, took)
				}
			}
		})
	}
}

func TestARevokedShardIsKeptUntilServeReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 4)
		slow := w.join(func(p *peer) { p.finish = make(chan struct{}) })
		joiner := w.join()
		time.Sleep(time.Minute)
		for shard := range 4 {
			if w.readers(shard)[0].peer != slow {
				t.Errorf("shard %d was given up with work in hand", shard)
			}
		}
		close(slow.finish)
		w.wantBalance(slow, joiner)
	})
}

func TestWithoutPresenceEveryMemberWaitsOnEveryShard(t *testing.T) {
	for name, adjust := range map[string]func(*peer){
		"refused": func(p *peer) { p.listenErr = driver.Refused(errors.New("no right")) },
		"blocked": func(p *peer) { p.blocked = true },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, 3)
				first, second := w.join(adjust), w.join(adjust)
				if n := len(w.readers(0)); n != 2 {
					t.Errorf("a shard has %d readers", n)
				}
				close(first.stop)
				if err := <-first.result; err != nil {
					t.Error(err)
				}
				w.wantBalance(second)
			})
		})
	}
}

func TestALostClaimIsOpenedAgainAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 2)
		p := w.join()
		lost, kept := w.readers(0)[0], w.readers(1)[0]
		lost.lose(fmt.Errorf("%w: timed out", ErrClaimLost))
		w.wantBalance(p)
		if w.readers(0)[0] == lost || w.readers(1)[0] != kept {
			t.Error("want only the lost consumer replaced")
		}
	})
}

func TestAnyOtherFailureEndsTheMembership(t *testing.T) {
	broken := errors.New("broken")
	for name, fail := range map[string]func(*reader){
		"lose":  func(r *reader) { r.lose(broken) },
		"fetch": func(r *reader) { r.fail <- broken },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, 2)
				p := w.join()
				fail(w.readers(0)[0])
				if err := <-p.result; !errors.Is(err, broken) {
					t.Errorf("Consume returned %v", err)
				}
				if len(w.readers(1))+len(w.readers(driver.AnyShard)) > 0 {
					t.Error("consumers were left open")
				}
			})
		})
	}
}
