package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ferry/ferry/core/driver"
	pb "github.com/ferry/ferry/drivers/builtin/internal/ferryv1"
	"github.com/ferry/ferry/drivers/builtin/internal/wire"
)

type dialer struct {
	driver.Config
	timeout time.Duration
}

func (d *dialer) token(ctx context.Context) (token string, err error) {
	if token = d.Text("token"); d.Token != nil {
		if token, err = d.Token(ctx); err != nil {
			return "", fmt.Errorf("get a token: %w", err)
		}
	}
	if strings.ContainsFunc(token, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return "", driver.Refused(errors.New("a token is printable ASCII with no spaces (in a URL, write + as %2B)"))
	}
	return token, nil
}

func (d *dialer) dial(ctx context.Context, host string) (*session, error) {
	token, err := d.token(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := d.Dial(ctx, host)
	if err != nil {
		return nil, err
	}
	socket := &wire.Socket{Conn: conn}
	channel, err := channelOver(socket, host)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	s := newSession(socket, channel, d.timeout)
	stop := context.AfterFunc(ctx, func() { s.fail(ctx.Err()) })
	stream, err := d.greet(s, token)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = s.Close(ctx)
		return nil, err
	}
	s.run(stream)
	return s, nil
}

// channelOver runs gRPC on a socket that is open already, with TLS if that was
// asked for. It cannot reconnect, which is the engine's job.
func channelOver(socket net.Conn, host string) (*grpc.ClientConn, error) {
	var used atomic.Bool
	return grpc.NewClient("passthrough:///"+host,
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if used.Swap(true) {
				return nil, net.ErrClosed
			}
			return socket, nil
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDisableRetry(), grpc.WithIdleTimeout(0),
		grpc.WithStaticStreamWindowSize(wire.Window), grpc.WithStaticConnWindowSize(wire.Window),
		grpc.WithReadBufferSize(wire.BufferSize), grpc.WithWriteBufferSize(wire.BufferSize),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32), grpc.ForceCodecV2(wire.Codec{})))
}

func (d *dialer) greet(s *session, token string) (pb.Broker_SessionClient, error) {
	ctx := s.life
	if token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	stream, err := pb.NewBrokerClient(s.channel).Session(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w (is it a Ferry server, and does it want TLS or a client certificate?)", explain(err))
	}
	// If this fails, Recv says why.
	_ = stream.Send(&pb.Request{Kind: &pb.Request_Hello{Hello: &pb.Hello{
		Namespace: []byte(d.Namespace), Verify: d.Verify, SessionTimeoutMs: uint32(d.timeout.Milliseconds()),
	}}})
	event, err := stream.Recv()
	if err != nil {
		return nil, explain(err)
	}
	if s.maxBody = int(min(event.GetWelcome().GetMaxBody(), math.MaxInt32)); d.MaxBody > s.maxBody {
		return nil, driver.Refused(fmt.Errorf("max_body is %d, and the server takes %d; raise its --max-request", d.MaxBody, s.maxBody))
	}
	return stream, nil
}

// explain turns the end of a stream into an error of the driver's.
func explain(err error) error {
	state := status.Convert(err)
	err = errors.New(cmp.Or(state.Message(), state.Code().String()))
	switch state.Code() {
	case codes.Unauthenticated, codes.PermissionDenied, codes.InvalidArgument, codes.Unimplemented:
		return driver.Refused(err)
	}
	return err
}
