package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/ferry/ferry/core/driver"
	pb "github.com/ferry/ferry/drivers/builtin/internal/ferryv1"
	"github.com/ferry/ferry/drivers/builtin/internal/wire"
)

// maxCalls bounds the calls that one session has under way, memberships included.
const maxCalls = 8192

type service struct {
	pb.UnimplementedBrokerServer
	server *Server
}

// session is one ferry:// client. Its reader never waits for the broker, so
// that acks and heartbeats get past any call.
type session struct {
	server   *Server
	scope    scope
	driver   driver.Driver
	link     *wire.Link[pb.Event]
	inFlight budget
	life     context.Context
	running  sync.WaitGroup

	mu     sync.Mutex
	closed bool
	calls  map[uint64]*call
}

// call is what later requests may steer.
type call struct {
	id     uint64
	cancel context.CancelFunc
	// waits says that the call may last for ever, so that a shutdown cancels it.
	waits  bool
	member *member
	more   chan struct{}
}

func (v service) Session(stream pb.Broker_SessionServer) error {
	from, _ := peer.FromContext(stream.Context())
	conn := from.Addr.(clientAddr).conn
	if !v.server.serving.enter() {
		return status.Error(codes.Unavailable, errDraining.Error())
	}
	defer v.server.serving.leave()
	s, err := v.server.welcome(stream, conn)
	if err != nil {
		return err
	}
	v.server.metrics.sessions.Inc()
	defer v.server.metrics.sessions.Dec()
	return s.run(stream, conn)
}

func (s *Server) welcome(stream pb.Broker_SessionServer, conn *conn) (*session, error) {
	ctx := stream.Context()
	scope, err := s.keys.admit(strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ","))
	if err != nil {
		s.metrics.reject("token")
		// Refused calls must not keep a connection's place for ever.
		time.AfterFunc(farewell, func() { _ = conn.Close() })
		return nil, status.Error(codes.Unauthenticated, err.Error())
	}
	late := time.AfterFunc(greetingTimeout, func() { _ = conn.Close() })
	defer late.Stop()
	req, err := stream.Recv()
	if err != nil {
		return nil, err
	}
	hello := req.GetHello()
	timeout := time.Duration(hello.GetSessionTimeoutMs()) * time.Millisecond
	if timeout < wire.MinTimeout || timeout > wire.MaxTimeout {
		return nil, status.Errorf(codes.InvalidArgument, "a session starts with a hello, whose timeout is from %v to %v", wire.MinTimeout, wire.MaxTimeout)
	}
	if err := scope.checkNamespace(string(hello.Namespace)); err != nil {
		s.metrics.reject("token")
		return nil, status.Error(codes.PermissionDenied, strings.TrimPrefix(err.Error(), driver.ErrRefused.Error()+": "))
	}
	if s.consuming.ctx.Err() != nil {
		return nil, status.Error(codes.Unavailable, errDraining.Error())
	}
	d, err := s.driver(ctx, string(hello.Namespace), hello.Verify)
	if err != nil {
		s.options.Logger.Error("ferry: cannot open the store for a client", "error", err)
		return nil, status.Error(codes.Unavailable, "the server cannot use its store")
	}
	admitted := &session{server: s, scope: scope, driver: d, link: wire.NewLink[pb.Event](&conn.Socket, timeout), calls: map[uint64]*call{}}
	admitted.inFlight.limit = s.inFlight.limit / 4
	admitted.link.Out <- &pb.Event{Kind: &pb.Event_Welcome{Welcome: &pb.Welcome{MaxBody: uint64(s.options.maxBody())}}}
	return admitted, nil
}

func (s *session) run(stream pb.Broker_SessionServer, conn *conn) error {
	life, end := context.WithCancelCause(stream.Context())
	s.life = life
	// The reader ends only once this function has returned.
	s.server.running.Go(func() { end(s.read(stream)) })
	s.server.running.Go(func() {
		if err := s.link.Watch(stream.Context()); err != nil {
			s.server.metrics.reject("stuck")
			s.server.options.Logger.Warn("ferry: dropping a client", "client", conn.RemoteAddr(), "reason", err)
			_ = conn.Close()
		}
	})
	s.server.running.Go(func() {
		select {
		case <-s.server.serving.ctx.Done():
			s.finishCalls()
			s.emit(life, nil)
		case <-life.Done():
		}
	})
	err := s.link.Write(life, func(event *pb.Event) error {
		defer wire.Recycle(event.GetDeliver().GetRecords())
		return stream.Send(event)
	})
	end(err)
	s.finishCalls()
	_ = s.driver.Close(context.Background()) // It only gives up its share of the store.
	switch {
	case err == nil:
		return status.Error(codes.Unavailable, errDraining.Error())
	case errors.Is(err, io.EOF):
		return nil
	}
	return err
}

// finishCalls takes no more calls, and waits for those under way.
func (s *session) finishCalls() {
	s.mu.Lock()
	s.closed = true
	for _, c := range s.calls {
		if c.waits {
			c.cancel()
		}
	}
	s.mu.Unlock()
	s.running.Wait()
}

func (s *session) read(stream pb.Broker_SessionServer) error {
	for s.life.Err() == nil {
		req, err := stream.Recv()
		if err != nil {
			return err
		}
		s.link.Heard()
		switch req.Kind.(type) {
		case *pb.Request_Flow, *pb.Request_Stop, *pb.Request_More, *pb.Request_Cancel:
			s.steer(req)
		default:
			// A heartbeat is no call. A kind from a newer client is one, and gets an answer.
			if req.Kind == nil && req.Call == 0 {
				continue
			}
			if err := s.start(req); err != nil {
				return err
			}
		}
	}
	return nil
}

// steer ignores a call that has ended, since the client may not know that yet.
func (s *session) steer(req *pb.Request) {
	s.mu.Lock()
	c := s.calls[req.Call]
	s.mu.Unlock()
	switch {
	case c == nil:
	case req.GetCancel() != nil:
		c.cancel()
	case req.GetMore() != nil:
		wire.Signal(c.more)
	case c.member == nil:
	case req.GetStop() != nil:
		c.member.stop()
	default:
		c.member.flow(req.GetFlow())
	}
}

// work is a call that has been checked.
type work func(ctx context.Context) (*pb.Result, error)

// start returns an error if the client has broken the protocol.
func (s *session) start(req *pb.Request) error {
	ctx, cancel := context.WithCancel(s.life)
	c := &call{id: req.Call, cancel: cancel}
	do, size, err := s.prepare(c, req)
	if err == nil {
		err = s.admit(c, size)
	}
	if err != nil {
		cancel()
		if _, fatal := status.FromError(err); fatal {
			return err
		}
		s.answer(c, nil, err)
		return nil
	}
	go func() {
		defer s.running.Done()
		defer cancel()
		result, err := do(ctx)
		s.inFlight.give(size)
		s.server.inFlight.give(size)
		// The call keeps its place until it is answered, which bounds what a client that does not read can pile up.
		s.answer(c, result, err)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.calls, c.id)
	}()
	return nil
}

func (s *session) admit(c *call, size int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	limit := "this client has too much data in flight"
	switch {
	case s.calls[c.id] != nil:
		return status.Errorf(codes.InvalidArgument, "call %d is under way already", c.id)
	case s.closed:
		return errDraining
	case len(s.calls) >= maxCalls:
		limit = fmt.Sprintf("this client has %d calls under way", maxCalls)
	case size > 0 && !s.inFlight.take(size):
	case size > 0 && !s.server.inFlight.take(size):
		s.inFlight.give(size)
		limit = "it has too much data in flight"
	default:
		s.calls[c.id] = c
		s.running.Add(1)
		return nil
	}
	s.server.metrics.reject("busy")
	return fmt.Errorf("%w: %s", errBusy, limit)
}

func (s *session) answer(c *call, result *pb.Result, err error) {
	if err != nil {
		if stopped := s.server.storeErr(); stopped != nil {
			err = stopped
		} else if errors.Is(err, context.Canceled) && s.server.serving.ctx.Err() != nil {
			err = errors.New("the server is shutting down")
		}
		result = &pb.Result{Kind: &pb.Result_Failure{Failure: wire.FromError(err)}}
	} else if result == nil {
		result = new(pb.Result)
	}
	s.emit(s.life, &pb.Event{Call: c.id, Kind: &pb.Event_Result{Result: result}})
}

// emit gives up when ctx ends, after which the client expects nothing.
func (s *session) emit(ctx context.Context, event *pb.Event) {
	select {
	case s.link.Out <- event:
	case <-ctx.Done():
	}
}
