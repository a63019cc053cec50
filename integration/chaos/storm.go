package chaos

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/Shopify/toxiproxy/v2/toxics"

	"github.com/ferry/ferry/integration/brokers"
	"github.com/ferry/ferry/integration/chaos/workload"
)

const (
	consumers = 3
	// stormWindow is the time within which the faults of a round begin.
	stormWindow = 10 * time.Second
	// settleTime lets the workers use up what they fetched before a broker
	// died, so that it does not count as work resuming.
	settleTime = time.Second
)

// A fault is done by begin, which returns what undoes it.
type fault struct {
	name  string
	begin func() (end func())
}

// outlasting names the faults of each round that last beyond the broker's timeouts.
var outlasting = [][]string{
	{"pause consumer", "slow handler"}, {}, {"stall some"}, {"pause consumer", "pause publisher"}, {},
	{"stall all"}, {}, {"slow handler"}, {"stall some", "pause consumer"}, {},
}

// storms runs separate publishers and consumers against a networked broker.
func (r *run) storms(b broker, proxy *brokers.Proxy) {
	r.publishers = workload.Publishers
	r.crew = make([]*process, r.publishers+consumers)
	for place := range r.crew {
		r.hire(place)
	}
	visiting, stopVisits := context.WithCancel(r.ctx)
	var visits sync.WaitGroup
	visits.Go(func() { r.visit(visiting) })
	r.rounds(func(number int) {
		faults := r.storm(proxy, outlasting[number%len(outlasting)])
		b.crash(r, faults)
		r.result.Faults++
		r.result.BrokerKills++
	}, func() {
		stopVisits()
		visits.Wait()
	})
}

func (r *run) hire(place int) {
	if place < r.publishers {
		r.crew[place] = r.startWorker(place, r.Rate/r.publishers, false)
	} else {
		r.crew[place] = r.startWorker(0, 0, true)
	}
}

// visit keeps one more consumer joining and leaving.
func (r *run) visit(ctx context.Context) {
	random := rand.New(rand.NewPCG(r.Seed, 1))
	for ctx.Err() == nil {
		visitor := r.startWorker(0, 0, true)
		r.sleep(between(random, time.Second, 6*time.Second))
		r.log.Info("leaving", "who", visitor.name)
		visitor.leave()
		r.result.Visits++
		r.sleep(between(random, 0, 2*time.Second))
	}
}

// A storm is the faults of one round, under way.
type storm struct {
	sync.WaitGroup
	// climax is a moment near their end.
	climax time.Duration
}

// storm starts one fault of each kind. They overlap, but no two strike the same process.
func (r *run) storm(proxy *brokers.Proxy, long []string) *storm {
	publisher, consumer := r.random.Perm(r.publishers), r.random.Perm(consumers)
	var lingerFor time.Duration
	toxic := []toxics.Toxic{
		&toxics.LatencyToxic{Latency: 150, Jitter: 100},
		&toxics.BandwidthToxic{Rate: 50},
		&toxics.SlicerToxic{AverageSize: 300, SizeVariation: 290, Delay: 1000},
	}[r.random.IntN(3)]
	faults := []fault{
		{"kill publisher", r.kill(publisher[0])},
		{"pause publisher", r.pause(publisher[1])},
		{"kill consumer", r.kill(r.publishers + consumer[0])},
		{"pause consumer", r.pause(r.publishers + consumer[1])},
		{"slow handler", func() func() {
			slowed := r.crew[r.publishers+consumer[2]]
			slowed.tell(workload.Command{LingerUntil: time.Now().Add(lingerFor)})
			return func() {}
		}},
		{"cut all", func() func() { proxy.Cut(); return proxy.Restore }},
		{"cut some", func() func() { proxy.CutSome(0.3); return func() {} }},
		{"stall all", func() func() { proxy.Stall(); return proxy.Restore }},
		{"stall some", func() func() { proxy.StallSome(0.3); return func() { proxy.StallSome(0) } }},
		{"slow network", func() func() { proxy.Degrade(toxic); return func() { proxy.Degrade(nil) } }},
	}
	s := new(storm)
	for _, f := range faults {
		start, length := between(r.random, 0, stormWindow), between(r.random, 200*time.Millisecond, 2*time.Second)
		switch {
		case slices.Contains(long, f.name):
			start, length = start/5, length+r.backend.timeout+2*time.Second
		case len(long) > 0 && (f.name == "cut all" || f.name == "cut some"):
			// A cut would end the wait for a timeout, so it comes when that is over.
			start = start/5 + r.backend.timeout + 4*time.Second
		}
		if f.name == "slow handler" {
			lingerFor = length
		}
		s.climax = max(s.climax, start+length)
		r.result.Faults++
		s.Go(func() {
			if r.sleep(start) {
				r.log.Info("fault", "kind", f.name, "for", length)
				end := f.begin()
				r.sleep(length)
				end()
			}
		})
	}
	s.climax -= between(r.random, 0, 3*time.Second)
	return s
}

func (r *run) kill(place int) func() func() {
	return func() func() {
		r.log.Info("killing", "who", r.crew[place].name)
		r.crew[place].end(syscall.SIGKILL)
		return func() { r.hire(place) }
	}
}

func (r *run) pause(place int) func() func() {
	return func() func() {
		r.log.Info("pausing", "who", r.crew[place].name)
		r.crew[place].signal(syscall.SIGSTOP)
		return func() { r.crew[place].signal(syscall.SIGCONT) }
	}
}
