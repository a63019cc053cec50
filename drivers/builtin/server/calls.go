package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"math"
	"time"

	"github.com/ferry/ferry/core/driver"
	pb "github.com/ferry/ferry/drivers/builtin/internal/ferryv1"
	"github.com/ferry/ferry/drivers/builtin/internal/wire"
)

const (
	maxCatalogEntry        = 512 << 10
	maxCursor              = 32 << 10
	pageRecords, pageBytes = 256, 1 << 20
)

// prepare checks a request, and returns its work and the bytes that this holds.
func (s *session) prepare(c *call, req *pb.Request) (do work, size int, err error) {
	// onSource is for a call that needs only a source, and has no result.
	onSource := func(from *pb.Source, f func(context.Context, driver.Source, driver.Spec) error) (work, int, error) {
		src, err := s.scope.source(from)
		return func(ctx context.Context) (*pb.Result, error) { return nil, f(ctx, src, driver.Spec{}) }, 0, err
	}
	switch kind := req.Kind.(type) {
	case *pb.Request_Send:
		return s.send(kind.Send)
	case *pb.Request_Consume:
		c.member, c.waits = newMember(s, c), true
		return onSource(kind.Consume.GetSource(), c.member.consume)
	case *pb.Request_Declare:
		do, err = s.declare(kind.Declare)
	case *pb.Request_AppendCatalog:
		if size = len(kind.AppendCatalog); size > maxCatalogEntry {
			err = invalid("a catalog entry has at most %d bytes, not %d", maxCatalogEntry, size)
		}
		do = func(ctx context.Context) (*pb.Result, error) {
			return nil, s.driver.AppendCatalog(ctx, kind.AppendCatalog)
		}
	case *pb.Request_ReadCatalog:
		c.waits = true
		do = s.readCatalog(kind.ReadCatalog)
	case *pb.Request_Inspect:
		do, err = s.inspect(kind.Inspect)
	case *pb.Request_Peek:
		c.more, c.waits = make(chan struct{}, 1), true
		return onSource(kind.Peek, func(ctx context.Context, src driver.Source, _ driver.Spec) error { return s.peek(ctx, c, src) })
	case *pb.Request_Purge:
		return onSource(kind.Purge, s.driver.Purge)
	case *pb.Request_Seek:
		if len(kind.Seek.GetCursor()) > maxCursor {
			return nil, 0, invalid("a cursor has at most %d bytes", maxCursor)
		}
		to := driver.Position{Cursor: string(kind.Seek.GetCursor())}
		if kind.Seek.UnixSeconds != nil {
			to.Time = time.Unix(kind.Seek.GetUnixSeconds(), int64(kind.Seek.GetNanoseconds()))
		}
		return onSource(kind.Seek.GetGroup(), func(ctx context.Context, src driver.Source, spec driver.Spec) error {
			return s.driver.Seek(ctx, src, spec, to)
		})
	case *pb.Request_Delete:
		do, _, err = onSource(kind.Delete, s.driver.Delete)
		if kind.Delete.GetKind() == pb.Kind_KIND_UNSPECIFIED && wire.ToSource(kind.Delete) == (driver.Source{}) {
			err = nil // It is the catalog.
		}
	case *pb.Request_Ping:
		do = func(ctx context.Context) (*pb.Result, error) { return nil, s.driver.Ping(ctx) }
	default:
		err = invalid("the server does not know this call; it may be older than the client")
	}
	return do, size, err
}

func (s *session) send(req *pb.Send) (work, int, error) {
	to, toErr := s.scope.source(req.GetTo())
	owner, ownerErr := s.scope.owner(req.GetOwner(), to)
	if err := cmp.Or(toErr, ownerErr); err != nil {
		return nil, 0, err
	}
	records, size, err := wire.DecodeRecords(req.GetRecords(), s.server.options.MaxRequest)
	if err != nil {
		return nil, 0, invalid("%v", err)
	}
	for _, r := range records {
		if err := checkRecord(r, s.server.options.maxBody()); err != nil {
			return nil, 0, err
		}
	}
	return func(ctx context.Context) (*pb.Result, error) {
		err := s.driver.Send(ctx, to.Destination, driver.Spec{Owner: owner}, records)
		if err == nil {
			s.server.metrics.published.Add(float64(len(records)))
		}
		return nil, err
	}, size, nil
}

func (s *session) declare(req *pb.Declare) (work, error) {
	src, srcErr := s.scope.source(req.GetSource())
	owner, ownerErr := s.scope.owner(req.GetOwner(), src)
	wanted := driver.Spec{Shards: int(min(req.GetShape().GetShards(), math.MaxInt32)), Shared: req.GetShape().GetShared(), Owner: owner}
	return func(ctx context.Context) (*pb.Result, error) {
		spec, err := s.driver.Declare(ctx, src, wanted)
		return &pb.Result{Kind: &pb.Result_Declared{Declared: &pb.Shape{Shards: uint32(spec.Shards), Shared: spec.Shared}}}, err
	}, cmp.Or(srcErr, ownerErr)
}

func (s *session) readCatalog(req *pb.ReadCatalog) work {
	beyond, known := int(max(min(req.GetBeyond(), math.MaxInt32), -1)), req.GetKnown()
	var last [sha256.Size]byte
	copy(last[:], req.GetLastDigest())
	return func(ctx context.Context) (*pb.Result, error) {
		entries, err := s.driver.ReadCatalog(ctx, beyond)
		// Otherwise the catalog has been deleted since the client read it.
		if known > uint64(len(entries)) || known > 0 && sha256.Sum256(entries[known-1]) != last {
			known = 0
		}
		return &pb.Result{Kind: &pb.Result_Catalog{Catalog: &pb.Catalog{Kept: known, Entries: entries[known:]}}}, err
	}
}

func (s *session) inspect(req *pb.Source) (work, error) {
	src, err := s.scope.source(req)
	return func(ctx context.Context) (*pb.Result, error) {
		stats, err := s.driver.Inspect(ctx, src, driver.Spec{})
		return &pb.Result{Kind: &pb.Result_Stats{Stats: &pb.Stats{
			Backlog: stats.Backlog, Consumers: stats.Consumers, Published: stats.Published, Cursor: []byte(stats.Cursor),
		}}}, err
	}, err
}

// peek sends a page at a time, and waits to be asked for the next.
func (s *session) peek(ctx context.Context, c *call, src driver.Source) error {
	var page []*driver.Record
	size := 0
	flush := func() {
		s.emit(ctx, &pb.Event{Call: c.id, Kind: &pb.Event_Page{Page: wire.EncodeRecords(page)}})
		page, size = nil, 0
	}
	err := s.driver.Peek(ctx, src, driver.Spec{}, func(r *driver.Record) bool {
		page = append(page, r)
		if size += r.Size(); len(page) < pageRecords && size < pageBytes {
			return true
		}
		flush()
		select {
		case <-c.more:
			return true
		case <-ctx.Done():
			return false
		}
	})
	if err == nil && len(page) > 0 {
		flush()
	}
	return cmp.Or(err, ctx.Err())
}
