// Package server offers the built-in broker over the network: gRPC for ferry://
// and plain HTTP, on one port. It is what `ferry serve` runs.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
	pb "github.com/ferry/ferry/drivers/builtin/internal/ferryv1"
	"github.com/ferry/ferry/drivers/builtin/internal/wire"
)

const (
	maxBuses = 1024
	// farewell is how long the last answers of a server may take to leave.
	farewell = 2 * time.Second
)

var (
	errDraining = driver.NotSent(errors.New("the server is shutting down"))
	errBusy     = driver.NotSent(errors.New("the server is busy"))
)

// Server is a running server.
type Server struct {
	options  Options
	keys     keyring
	metrics  *metrics
	inFlight budget
	// root keeps the store open, for the other drivers to share.
	root driver.Driver

	door  *door
	grpc  *grpc.Server
	http  *http.Server
	mux   *http.ServeMux
	pulls *pulls

	// A shutdown ends consuming, which lets members finish their work, and then
	// serving, which lets the calls under way finish.
	consuming, serving gate
	failed             chan struct{}
	running            sync.WaitGroup
	stopping           sync.Once
	stopErr            error

	mu    sync.Mutex
	buses map[string]*core.Bus
}

// Start opens the store and listens. ctx bounds only the call.
func Start(ctx context.Context, options Options) (*Server, error) {
	options, err := options.complete()
	if err != nil {
		return nil, err
	}
	s := &Server{options: options, failed: make(chan struct{}), buses: map[string]*core.Bus{}}
	if s.keys, err = newKeyring(options.Tokens); err != nil {
		return nil, err
	}
	listener, err := listen(options.Address, len(s.keys) > 0)
	if err != nil {
		return nil, err
	}
	if err := s.openStore(ctx); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	s.consuming.open()
	s.serving.open()
	s.inFlight.limit = int64(options.MaxInFlight)
	s.metrics = newMetrics(s)
	s.pulls = newPulls(s)
	s.door = newDoor(s, listener)
	s.grpc = grpc.NewServer(
		grpc.MaxRecvMsgSize(options.MaxRequest), grpc.MaxConcurrentStreams(1), grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.ConnectionTimeout(greetingTimeout), grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: greetingTimeout}),
		grpc.StaticStreamWindowSize(wire.Window), grpc.StaticConnWindowSize(wire.Window),
		grpc.ReadBufferSize(wire.BufferSize), grpc.WriteBufferSize(wire.BufferSize), grpc.WaitForHandlers(true),
		grpc.ForceServerCodecV2(wire.Codec{}))
	pb.RegisterBrokerServer(s.grpc, service{server: s})
	s.http = &http.Server{
		Handler: s.routes(), MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: greetingTimeout, ReadTimeout: transferTimeout, IdleTimeout: transferTimeout,
		ErrorLog:    slog.NewLogLogger(options.Logger.Handler(), slog.LevelWarn),
		BaseContext: func(net.Listener) context.Context { return s.serving.ctx },
	}
	// These two end only with their listeners, which Shutdown closes.
	s.running.Go(func() { _ = s.grpc.Serve(s.door.grpc) })
	s.running.Go(func() { _ = s.http.Serve(s.door.http) })
	s.running.Go(s.door.accept)
	s.running.Go(s.watchStore)
	return s, nil
}

func (s *Server) openStore(ctx context.Context) (err error) {
	if s.root, err = s.driver(ctx, "", false); err != nil {
		return err
	}
	// Later drivers must find this store, even if a link to it is moved.
	dir, err := filepath.Abs(s.options.Dir)
	if err == nil {
		s.options.Dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return errors.Join(err, s.root.Close(ctx))
	}
	return nil
}

func (s *Server) storeURL(namespace string) string {
	store := s.options.Store
	return "file:" + url.PathEscape(s.options.Dir) + "?" + url.Values{
		"namespace": {namespace}, "max_body": {strconv.Itoa(s.options.maxBody())}, "live_bytes": {strconv.Itoa(store.LiveBytes)},
		"retention": {store.Retention.String()}, "retention_bytes": {strconv.Itoa(store.RetentionBytes)},
	}.Encode()
}

func (s *Server) driver(ctx context.Context, namespace string, verify bool) (driver.Driver, error) {
	cfg, err := driver.ParseURL(s.storeURL(namespace))
	if err != nil {
		return nil, err
	}
	cfg.Verify, cfg.Logger = verify, s.options.Logger
	return cfg.Open(ctx)
}

// Bus returns the server's own bus on a namespace, which Shutdown closes. No
// token confines it.
func (s *Server) Bus(ctx context.Context, namespace string) (*core.Bus, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch bus := s.buses[namespace]; {
	case bus != nil:
		return bus, nil
	case s.buses == nil:
		return nil, errDraining
	case len(s.buses) >= maxBuses:
		return nil, fmt.Errorf("%w: HTTP is in use on %d namespaces", errBusy, maxBuses)
	}
	bus, err := core.Open(ctx, s.storeURL(namespace), core.WithLogger(s.options.Logger))
	if err == nil {
		s.buses[namespace] = bus
	}
	return bus, err
}

// Addr returns the address that the server listens on.
func (s *Server) Addr() net.Addr { return s.door.listener.Addr() }

// Handle adds an HTTP handler, which must check its callers itself.
func (s *Server) Handle(pattern string, handler http.Handler) { s.mux.Handle(pattern, handler) }

// Failed closes if the store stops for good. Shutdown then returns the cause.
func (s *Server) Failed() <-chan struct{} { return s.failed }

func (s *Server) watchStore() {
	// No catalog grows so long, so this waits for the store's error.
	_, err := s.root.ReadCatalog(s.serving.ctx, math.MaxInt)
	if s.serving.ctx.Err() == nil {
		s.options.Logger.Error("ferry: the store has stopped", "error", err)
		close(s.failed)
	}
}

// storeErr is a passing error to clients, since the server may be started again.
func (s *Server) storeErr() error {
	if s.root.Ping(context.Background()) != nil {
		return errors.New("the server's store has stopped")
	}
	return nil
}

// Shutdown takes the claims back from members, who may still publish and ack
// meanwhile, answers the calls under way, and closes the store. When ctx ends it
// stops waiting for clients, whose unacked messages will repeat. Its error is the store's.
func (s *Server) Shutdown(ctx context.Context) error {
	s.stopping.Do(func() { s.stopErr = s.shutDown(ctx) })
	return s.stopErr
}

func (s *Server) shutDown(ctx context.Context) error {
	if !s.consuming.close(ctx) {
		s.options.Logger.Warn("ferry: consumers did not finish in time; their messages will repeat")
	}
	ctx, cancel := context.WithTimeout(ctx, farewell)
	defer cancel()
	s.serving.close(ctx)
	s.door.stopAccepting()
	defer context.AfterFunc(ctx, s.door.cut)()
	_ = s.http.Shutdown(ctx) // What is late is cut.
	s.grpc.GracefulStop()
	s.door.cut()
	s.serving.close(context.Background())
	s.consuming.close(context.Background())
	s.running.Wait()

	s.mu.Lock()
	buses := s.buses
	s.buses = nil
	s.mu.Unlock()
	for _, bus := range buses {
		_ = bus.Close(ctx) // It holds nothing that was confirmed.
	}
	failure := s.root.Ping(context.Background())
	if err := s.root.Close(context.Background()); err != nil {
		return err
	}
	return failure
}
