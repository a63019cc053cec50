// Package remote registers ferry://, the built-in broker as `ferry serve` offers it.
//
//	import _ "github.com/ferry/ferry/drivers/builtin/remote"
package remote

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/queuekit"
	"github.com/ferry/ferry/drivers/builtin"
	pb "github.com/ferry/ferry/drivers/builtin/internal/ferryv1"
	"github.com/ferry/ferry/drivers/builtin/internal/wire"
)

func init() {
	driver.Register("ferry", driver.Scheme{Options: []string{"token", "session_timeout"}, Port: 7744, Open: open})
}

type client struct {
	namespace string
	// model is an empty broker, which names objects as the server's does.
	model    driver.Driver
	sessions *queuekit.Redialer[*session]
}

func open(ctx context.Context, cfg *driver.Config) (driver.Driver, error) {
	d := dialer{Config: *cfg, timeout: cfg.Duration("session_timeout", 10*time.Second, wire.MinTimeout)}
	switch err := cfg.Err(); {
	case err != nil:
		return nil, err
	case d.timeout > wire.MaxTimeout:
		return nil, fmt.Errorf("%w URL: option session_timeout must be at most %v", driver.ErrInvalid, wire.MaxTimeout)
	case cfg.User != "" || cfg.Password != "":
		return nil, fmt.Errorf("%w URL: ferry:// has no users; use the option token", driver.ErrInvalid)
	case cfg.Path != "" && cfg.Path != "/":
		return nil, fmt.Errorf("%w URL: ferry:// has no path; use the option namespace", driver.ErrInvalid)
	}
	if d.TLS != nil {
		d.TLS = d.TLS.Clone()
		d.TLS.NextProtos = []string{"h2"}
	}
	c := &client{namespace: cfg.Namespace, model: builtin.New(builtin.Options{}).Driver(cfg), sessions: queuekit.NewRedialer(cfg.Hosts, d.dial)}
	if _, err := c.sessions.Get(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *client) Traits() driver.Traits {
	traits := c.model.Traits()
	traits.TrySend = nil
	return traits
}

func (c *client) Objects(src driver.Source, spec driver.Spec) []driver.Object {
	objects := c.model.Objects(src, spec)
	// It takes this too to find one on the server, as over HTTP.
	if c.namespace != "" && !src.Attached {
		for i, o := range objects {
			objects[i].Settings = strings.TrimSpace("namespace=" + c.namespace + " " + o.Settings)
		}
	}
	return objects
}

func (c *client) Close(ctx context.Context) error { return c.sessions.Close(ctx) }

func (c *client) call(ctx context.Context, req *pb.Request) (*pb.Result, error) {
	s, err := c.sessions.Get(ctx)
	if err != nil {
		return nil, err
	}
	return s.call(ctx, req)
}

func (c *client) do(ctx context.Context, req *pb.Request) error {
	_, err := c.call(ctx, req)
	return err
}

func (c *client) Ping(ctx context.Context) error {
	return c.do(ctx, &pb.Request{Kind: &pb.Request_Ping{Ping: &pb.Empty{}}})
}

func (c *client) Declare(ctx context.Context, src driver.Source, spec driver.Spec) (driver.Spec, error) {
	result, err := c.call(ctx, &pb.Request{Kind: &pb.Request_Declare{Declare: &pb.Declare{
		Source: wire.FromSource(src), Shape: &pb.Shape{Shards: uint32(spec.Shards), Shared: spec.Shared}, Owner: wire.FromOwner(spec.Owner),
	}}})
	if err == nil {
		spec.Shards, spec.Shared = int(result.GetDeclared().GetShards()), result.GetDeclared().GetShared()
	}
	return spec, err
}

func (c *client) AppendCatalog(ctx context.Context, entry []byte) error {
	return c.do(ctx, &pb.Request{Kind: &pb.Request_AppendCatalog{AppendCatalog: slices.Clone(entry)}})
}

func (c *client) ReadCatalog(ctx context.Context, beyond int) ([][]byte, error) {
	s, err := c.sessions.Get(ctx)
	if err != nil {
		return nil, err
	}
	read := &pb.ReadCatalog{Beyond: int64(beyond)}
	var known [][]byte
	if cached := s.catalog.Load(); cached != nil && len(*cached) > 0 {
		known = *cached
		digest := sha256.Sum256(known[len(known)-1])
		read.Known, read.LastDigest = uint64(len(known)), digest[:]
	}
	result, err := s.call(ctx, &pb.Request{Kind: &pb.Request_ReadCatalog{ReadCatalog: read}})
	if err != nil {
		return nil, err
	}
	news := result.GetCatalog()
	entries := append(slices.Clip(known[:min(news.GetKept(), read.Known)]), news.GetEntries()...)
	s.catalog.Store(&entries)
	return entries, nil
}

func (c *client) Inspect(ctx context.Context, src driver.Source, _ driver.Spec) (driver.Stats, error) {
	result, err := c.call(ctx, &pb.Request{Kind: &pb.Request_Inspect{Inspect: wire.FromSource(src)}})
	stats := result.GetStats()
	return driver.Stats{Backlog: stats.GetBacklog(), Consumers: stats.GetConsumers(), Published: stats.GetPublished(), Cursor: string(stats.GetCursor())}, err
}

func (c *client) Purge(ctx context.Context, src driver.Source, _ driver.Spec) error {
	return c.do(ctx, &pb.Request{Kind: &pb.Request_Purge{Purge: wire.FromSource(src)}})
}

func (c *client) Delete(ctx context.Context, src driver.Source, _ driver.Spec) error {
	return c.do(ctx, &pb.Request{Kind: &pb.Request_Delete{Delete: wire.FromSource(src)}})
}

func (c *client) Seek(ctx context.Context, src driver.Source, _ driver.Spec, to driver.Position) error {
	seek := &pb.Seek{Group: wire.FromSource(src), Cursor: []byte(to.Cursor)}
	if !to.Time.IsZero() {
		seek.UnixSeconds, seek.Nanoseconds = new(to.Time.Unix()), uint32(to.Time.Nanosecond())
	}
	return c.do(ctx, &pb.Request{Kind: &pb.Request_Seek{Seek: seek}})
}

func (c *client) Peek(ctx context.Context, src driver.Source, _ driver.Spec, visit func(*driver.Record) bool) error {
	s, err := c.sessions.Get(ctx)
	if err != nil {
		return err
	}
	// A page may be followed by the result before it is read.
	events := make(mailbox, 2)
	id, err := s.start(ctx, &pb.Request{Kind: &pb.Request_Peek{Peek: wire.FromSource(src)}}, events)
	if err != nil {
		return err
	}
	defer s.abandon(id)
	for {
		event, err := s.await(ctx, events)
		if err != nil {
			return err
		}
		if result := event.GetResult(); result != nil {
			return wire.ToError(result.GetFailure())
		}
		records, _, err := wire.DecodeRecords(event.GetPage(), math.MaxInt)
		if err != nil {
			return err
		}
		for _, r := range records {
			if !visit(r) {
				return nil
			}
		}
		if err := s.post(ctx, &pb.Request{Call: id, Kind: &pb.Request_More{More: &pb.Empty{}}}); err != nil {
			return err
		}
	}
}

var errEarlierFailed = driver.NotSent(errors.New("an earlier part of the batch failed"))

// Send cuts a batch into parts that the server takes, and sends them in turn.
func (c *client) Send(ctx context.Context, to driver.Destination, spec driver.Spec, records []*driver.Record) error {
	s, err := c.sessions.Get(ctx)
	if err != nil {
		return driver.NotSent(err)
	}
	for sent := 0; sent < len(records); {
		part := records[sent:][:fitting(records[sent:], s.maxBody)]
		err := s.send(ctx, to, spec.Owner, part)
		if err != nil && len(part) == len(records) {
			return err
		}
		if err != nil {
			errs := slices.Concat(make([]error, sent), slices.Repeat([]error{err}, len(part)), slices.Repeat([]error{errEarlierFailed}, len(records)-sent-len(part)))
			return driver.SendErrors(errs)
		}
		sent += len(part)
	}
	return nil
}

func (s *session) send(ctx context.Context, to, owner driver.Destination, part []*driver.Record) error {
	// A retry of what was stored under a higher limit must not cost the session.
	if size := len(part[0].Body); size > s.maxBody {
		return driver.Refused(fmt.Errorf("the body has %d bytes, and the server takes %d", size, s.maxBody))
	}
	_, err := s.call(ctx, &pb.Request{Kind: &pb.Request_Send{Send: &pb.Send{
		To: wire.FromSource(driver.Source{Destination: to}), Owner: wire.FromOwner(owner), Records: wire.EncodeRecords(part),
	}}})
	return err
}

// fitting returns how many records go in one request, which is at least one.
func fitting(records []*driver.Record, limit int) int {
	for i, r := range records {
		if limit -= r.Size(); limit < 0 {
			return max(i, 1)
		}
	}
	return len(records)
}
