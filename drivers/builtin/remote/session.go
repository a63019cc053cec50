package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/ferry/ferry/core/driver"
	pb "github.com/ferry/ferry/drivers/builtin/internal/ferryv1"
	"github.com/ferry/ferry/drivers/builtin/internal/wire"
)

// session is one connection, whose one stream carries all calls.
type session struct {
	socket  *wire.Socket
	channel *grpc.ClientConn
	link    *wire.Link[pb.Request]
	maxBody int
	catalog atomic.Pointer[[][]byte]

	life    context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup

	mu     sync.Mutex
	lastID uint64
	calls  map[uint64]receiver
}

// A receiver takes the events of a call. It never blocks, and an error ends the session.
type receiver interface {
	receive(*pb.Event) error
}

type mailbox chan *pb.Event

func (m mailbox) receive(event *pb.Event) error {
	select {
	case m <- event:
		return nil
	default:
		return errors.New("the server sent more than was asked for")
	}
}

func newSession(socket *wire.Socket, channel *grpc.ClientConn, timeout time.Duration) *session {
	s := &session{socket: socket, channel: channel, link: wire.NewLink[pb.Request](socket, timeout), calls: map[uint64]receiver{}}
	s.life, s.end = context.WithCancelCause(context.Background())
	return s
}

func (s *session) run(stream pb.Broker_SessionClient) {
	s.running.Go(func() { s.fail(s.read(stream)) })
	s.running.Go(func() {
		// read learns the cause.
		_ = s.link.Write(s.life, func(req *pb.Request) error {
			defer wire.Recycle(req.GetSend().GetRecords())
			return stream.Send(req)
		})
	})
	s.running.Go(func() {
		if err := s.link.Watch(s.life); err != nil {
			s.fail(err)
		}
	})
}

// fail drops the marks of its cause: a call that was under way may have had its effect.
func (s *session) fail(cause error) {
	s.end(errors.New("the connection to the server was lost: " + cause.Error()))
	conn := s.socket.Conn
	if secure, ok := conn.(*tls.Conn); ok {
		// Its goodbye could block on a stalled socket.
		conn = secure.NetConn()
	}
	_ = conn.Close()
}

func (s *session) Broken() bool { return s.life.Err() != nil }

func (s *session) Close(context.Context) error {
	s.fail(net.ErrClosed)
	_ = s.channel.Close() // It fails only the second time.
	s.running.Wait()
	return nil
}

func (s *session) read(stream pb.Broker_SessionClient) error {
	for {
		event, err := stream.Recv()
		if err != nil {
			return explain(err)
		}
		s.link.Heard()
		s.mu.Lock()
		to := s.calls[event.Call]
		if event.GetResult() != nil {
			delete(s.calls, event.Call)
		}
		s.mu.Unlock()
		if to == nil {
			continue
		}
		if err := to.receive(event); err != nil {
			return err
		}
	}
}

func (s *session) post(ctx context.Context, req *pb.Request) error {
	select {
	case s.link.Out <- req:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-s.life.Done():
		return context.Cause(s.life)
	}
}

// start begins a call. Unless it fails, the caller sees the result or abandons it.
func (s *session) start(ctx context.Context, req *pb.Request, events receiver) (id uint64, err error) {
	if err := ctx.Err(); err != nil {
		return 0, driver.NotSent(err)
	}
	s.mu.Lock()
	s.lastID++
	id = s.lastID
	s.calls[id] = events
	s.mu.Unlock()
	req.Call = id
	if err := s.post(ctx, req); err != nil {
		s.forget(id)
		return 0, driver.NotSent(err)
	}
	return id, nil
}

func (s *session) forget(id uint64) (wasRunning bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, wasRunning = s.calls[id]
	delete(s.calls, id)
	return wasRunning
}

// abandon cancels a call that has had no result. It does not block.
func (s *session) abandon(id uint64) {
	if !s.forget(id) {
		return
	}
	cancel := &pb.Request{Call: id, Kind: &pb.Request_Cancel{Cancel: &pb.Empty{}}}
	select {
	case s.link.Out <- cancel:
	default:
		go s.post(s.life, cancel) //nolint:errcheck // The end of the session cancels it too.
	}
}

func (s *session) await(ctx context.Context, events mailbox) (*pb.Event, error) {
	var err error
	select {
	case event := <-events:
		return event, nil
	case <-ctx.Done():
		err = fmt.Errorf("no answer from the server: %w", ctx.Err())
	case <-s.life.Done():
		err = context.Cause(s.life)
	}
	select {
	case event := <-events:
		return event, nil
	default:
		return nil, err
	}
}

func (s *session) call(ctx context.Context, req *pb.Request) (*pb.Result, error) {
	events := make(mailbox, 1)
	id, err := s.start(ctx, req, events)
	if err != nil {
		return nil, err
	}
	event, err := s.await(ctx, events)
	if err == nil && event.GetResult() == nil {
		err = errors.New("the server answered with something other than a result")
	}
	if err != nil {
		s.abandon(id)
		return nil, err
	}
	return event.GetResult(), wire.ToError(event.GetResult().GetFailure())
}
