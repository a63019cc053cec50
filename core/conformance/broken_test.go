package conformance_test

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/conformance"
	"github.com/ferry/ferry/core/driver"
)

// tampering changes each batch on its way to the broker.
type tampering struct {
	driver.Driver
	change func([]*driver.Record) []*driver.Record
}

func (d tampering) Send(ctx context.Context, to driver.Destination, spec driver.Spec, records []*driver.Record) error {
	return d.Driver.Send(ctx, to, spec, d.change(slices.Clone(records)))
}

func tamper(change func([]*driver.Record) []*driver.Record) func(driver.Driver) driver.Driver {
	return func(d driver.Driver) driver.Driver { return tampering{d, change} }
}

// hasty confirms at once, and stores everything in order when it is closed.
type hasty struct {
	driver.Driver
	mu      sync.Mutex
	pending []func(context.Context) error
}

func (d *hasty) Send(_ context.Context, to driver.Destination, spec driver.Spec, records []*driver.Record) error {
	records = slices.Clone(records)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pending = append(d.pending, func(ctx context.Context) error { return d.Driver.Send(ctx, to, spec, records) })
	return nil
}

func (d *hasty) Close(ctx context.Context) error {
	for _, send := range d.pending {
		if err := send(ctx); err != nil {
			return err
		}
	}
	return d.Driver.Close(ctx)
}

// refeeding changes how records are fetched and acked.
type refeeding struct {
	driver.Driver
	wrap func(driver.Feed) driver.Feed
}

func (d refeeding) Consume(ctx context.Context, req driver.Membership, member driver.Member) error {
	return d.Driver.Consume(ctx, req, refedMember{member, d.wrap})
}

type refedMember struct {
	driver.Member
	wrap func(driver.Feed) driver.Feed
}

func (m refedMember) Serve(c driver.Claim) {
	c.Feed = m.wrap(c.Feed)
	m.Member.Serve(c)
}

func refeed(wrap func(driver.Feed) driver.Feed) func(driver.Driver) driver.Driver {
	return func(d driver.Driver) driver.Driver { return refeeding{d, wrap} }
}

type ackless struct{ driver.Feed }

func (ackless) Ack(uint64) {}

type autoAck struct{ ackless }

func (f autoAck) Fetch(ctx context.Context, into []driver.Delivery) (int, error) {
	n, err := f.Feed.Fetch(ctx, into)
	for _, d := range into[:n] {
		f.Feed.Ack(d.Receipt)
	}
	return n, err
}

var brokenDrivers = []struct {
	name  string
	wrap  func(driver.Driver) driver.Driver
	cases []string
	// symptom is in each case's failure, so that no other cause can stand in.
	symptom string
	// timeout is short where a loss shows by running out of time.
	timeout time.Duration
}{
	{"loses", tamper(func(rs []*driver.Record) []*driver.Record {
		return slices.DeleteFunc(rs, func(r *driver.Record) bool { return strings.HasSuffix(r.ID, "0007") })
	}), []string{"publish/confirmed-means-stored", "sources/each-group-gets-each-once"}, "0007", 5 * time.Second},

	{"duplicates", tamper(func(rs []*driver.Record) []*driver.Record { return append(rs, rs[0]) }),
		[]string{"sources/each-group-gets-each-once", "sources/queue-keeps-from-first-publish"}, "repeated", 0},

	{"reorders", tamper(func(rs []*driver.Record) []*driver.Record {
		slices.Reverse(rs)
		return rs
	}), []string{"order/one-key-behind-a-slow-handler", "order/through-retries"}, "came after", 0},

	{"confirms early", func(d driver.Driver) driver.Driver { return &hasty{Driver: d} },
		[]string{"publish/confirmed-means-stored"}, "missing", 0},

	{"drops headers", tamper(func(rs []*driver.Record) []*driver.Record {
		for i, r := range rs {
			changed := *r
			changed.Headers = slices.DeleteFunc(slices.Clone(r.Headers), func(h driver.Header) bool { return h.Value == "" })
			rs[i] = &changed
		}
		return rs
	}), []string{"fields/byte-for-byte"}, `header "empty"`, 0},

	{"forgets acks", refeed(func(f driver.Feed) driver.Feed { return ackless{f} }),
		[]string{"window/acks-in-any-order", "shutdown/router-waits-for-handlers"}, "repeated", 0},

	{"acks on receipt", refeed(func(f driver.Feed) driver.Feed { return autoAck{ackless{f}} }),
		[]string{"sources/only-an-ack-removes", "order/later-ack-keeps-earlier-message"}, "has not handled", 5 * time.Second},
}

func TestBrokenDriversAreCaught(t *testing.T) {
	var all sync.WaitGroup
	for _, broken := range brokenDrivers {
		// Not t.Parallel, which would run only GOMAXPROCS of these waits at once.
		all.Go(func() {
			t.Run(broken.name, func(t *testing.T) {
				target := conformance.Target{URL: "mem://broken", Timeout: broken.timeout, Options: []core.Option{core.WithDriverWrapper(broken.wrap)}}
				report, err := conformance.Run(t.Context(), target, conformance.RunOptions{Match: regexp.MustCompile(strings.Join(broken.cases, "|"))})
				if err != nil || len(report.Results) != len(broken.cases) {
					t.Fatalf("ran %d cases, error %v", len(report.Results), err)
				}
				for _, r := range report.Results {
					if r.Status != conformance.Failed || !strings.Contains(strings.Join(r.Details, "\n"), broken.symptom) {
						t.Errorf("%s: %s %q, want a failure with %q", r.Case, r.Status, r.Details, broken.symptom)
					}
				}
			})
		})
	}
	all.Wait()
}

// limited declares no capabilities.
type limited struct{ driver.Driver }

func (d limited) Traits() driver.Traits { return driver.Traits{MaxDelay: d.Driver.Traits().MaxDelay} }

func TestBackendWithoutCapabilities(t *testing.T) {
	wrap := core.WithDriverWrapper(func(d driver.Driver) driver.Driver { return limited{d} })
	report, err := conformance.Run(t.Context(), conformance.Target{URL: "mem://limited", Parallel: 16, Options: []core.Option{wrap}},
		conformance.RunOptions{Match: regexp.MustCompile("^capability/")})
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range report.With(conformance.Failed) {
		t.Errorf("%s: %q\n%s", r.Case, r.Details, r.Log)
	}
	if !slices.ContainsFunc(report.Left(), func(o core.Object) bool { return o.Kind == "queue" && strings.Contains(o.Name, "jobs") }) {
		t.Errorf("the queue that could not be deleted is not among %v", report.Left())
	}
}
