package stores

import (
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/ferry/ferry/integration/brokers"
	"github.com/ferry/ferry/middleware/dedup"
	"github.com/ferry/ferry/middleware/dedup/deduptest"
	"github.com/ferry/ferry/middleware/dedup/redisstore"
)

func startRedis(t *testing.T, opts ...brokers.Option) (address string) {
	server, err := brokers.Start(t.Context(), brokers.Redis, opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { check(server.Close()) })
	return server.Addr(brokers.Plain)
}

func TestRedis(t *testing.T) {
	address := startRedis(t)
	for name, test := range map[string]func(*testing.T, *redis.Client){
		"suite":                        func(t *testing.T, c *redis.Client) { deduptest.Run(t, redisstore.New(c)) },
		"calls share round trips":      callsShareRoundTrips,
		"forgotten scripts":            forgottenScripts,
		"newer format is left alone":   newerFormat,
		"a failure is never an answer": failureIsNeverAnAnswer,
	} {
		t.Run(name, func(t *testing.T) {
			defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
			client := redis.NewClient(&redis.Options{Addr: address})
			defer client.Close()
			test(t, client)
		})
	}
}

// One node serves every slot, and still refuses a command that spans two.
func TestRedisCluster(t *testing.T) {
	address := startRedis(t, brokers.WithConfig("cluster-enabled yes"))
	node := redis.NewClient(&redis.Options{Addr: address})
	defer node.Close()
	check(node.Do(t.Context(), "cluster", "addslotsrange", 0, 16383).Err())
	for !strings.Contains(must(node.ClusterInfo(t.Context()).Result()), "cluster_state:ok") {
		time.Sleep(50 * time.Millisecond)
	}
	cluster := redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: []string{address},
		// The node knows only its address inside the container.
		Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	})
	defer cluster.Close()
	deduptest.Run(t, redisstore.New(cluster))
}

// onPipeline is a hook that is called before each round trip of a pipeline.
type onPipeline func()

func (onPipeline) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (onPipeline) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }
func (before onPipeline) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		before()
		return next(ctx, cmds)
	}
}

// waitingContext tells when its caller has begun to wait.
type waitingContext struct {
	context.Context
	waiting func()
}

func (c waitingContext) Done() <-chan struct{} {
	c.waiting()
	return c.Context.Done()
}

func claimOf(t *testing.T, id string, token int64) dedup.Claim {
	return dedup.Claim{Key: dedup.Key{Scope: t.Name(), ID: id}, Token: token}
}

func callsShareRoundTrips(t *testing.T, client *redis.Client) {
	check(client.Ping(t.Context()).Err())
	var trips atomic.Int64
	stalled, resume := make(chan struct{}), make(chan struct{})
	client.AddHook(onPipeline(func() {
		if trips.Add(1) == 1 {
			close(stalled)
			<-resume
		}
	}))
	store := redisstore.New(client)
	var callers, waiting sync.WaitGroup
	for i := range 64 {
		waiting.Add(1)
		callers.Go(func() {
			ctx := waitingContext{t.Context(), sync.OnceFunc(waiting.Done)}
			if state, err := store.Claim(ctx, claimOf(t, strconv.Itoa(i), 1), time.Hour); state != dedup.Claimed {
				t.Errorf("Claim = %v, %v", state, err)
			}
		})
		<-stalled
	}
	waiting.Wait()

	// A caller that gives up returns at once, and its claim is never sent.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := store.Claim(waitingContext{ctx, cancel}, claimOf(t, "left", 1), time.Hour); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled claim gave %v", err)
	}
	close(resume)
	callers.Wait()
	// A new connection's greeting is a pipeline too.
	if trips.Load() > 4 {
		t.Errorf("64 claims took %d round trips", trips.Load())
	}
	if state := must(store.Claim(t.Context(), claimOf(t, "left", 2), time.Hour)); state != dedup.Claimed {
		t.Errorf("the key of a cancelled claim is %v", state)
	}
}

func forgottenScripts(t *testing.T, client *redis.Client) {
	store := redisstore.New(client)
	for _, id := range []string{"a", "b"} {
		must(store.Claim(t.Context(), claimOf(t, id, 1), time.Hour))
		check(client.ScriptFlush(t.Context()).Err())
		check(store.Complete(t.Context(), claimOf(t, id, 1), time.Hour))
		if state := must(store.Claim(t.Context(), claimOf(t, id, 2), time.Hour)); state != dedup.Done {
			t.Errorf("a completed key is %v", state)
		}
	}
}

func newerFormat(t *testing.T, client *redis.Client) {
	store, c := redisstore.New(client, redisstore.WithPrefix("newer:")), dedup.Claim{Key: dedup.Key{Scope: "s", ID: "i"}}
	check(store.Complete(t.Context(), c, time.Hour))
	// Stored keys depend on this name.
	const key = "newer:RpqEj1oJvwLiT_relAtXZknLbkxHHxkI3h_oOxOIZy0"
	if value := client.Get(t.Context(), key).Val(); value != "1:done" {
		t.Fatalf("the key holds %q; there are %q", value, client.Keys(t.Context(), "newer:*").Val())
	}
	check(client.Set(t.Context(), key, "2:?", 0).Err())
	_, claimErr := store.Claim(t.Context(), c, time.Hour)
	for _, err := range []error{claimErr, store.Complete(t.Context(), c, time.Hour), store.Release(t.Context(), c)} {
		if !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("got %v", err)
		}
	}
	if value := client.Get(t.Context(), key).Val(); value != "2:?" {
		t.Errorf("the value became %q", value)
	}
}

func failureIsNeverAnAnswer(t *testing.T, client *redis.Client) {
	proxy := brokers.NewProxy()
	defer proxy.Close()
	proxied := redis.NewClient(&redis.Options{Addr: must(proxy.Forward("127.0.0.1:0", client.Options().Addr))})
	defer proxied.Close()
	store, c := redisstore.New(proxied), claimOf(t, "a", 1)
	must(store.Claim(t.Context(), c, time.Hour))

	proxy.Cut()
	_, claimErr := store.Claim(t.Context(), claimOf(t, "a", 2), time.Hour)
	_, renewErr := store.Renew(t.Context(), []dedup.Claim{c}, time.Hour)
	if completeErr := store.Complete(t.Context(), c, time.Hour); claimErr == nil || renewErr == nil || completeErr == nil {
		t.Errorf("with no connection, got %v, %v and %v", claimErr, renewErr, completeErr)
	}
	proxy.Restore()
	for limit := time.Now().Add(time.Minute); store.Complete(t.Context(), c, time.Hour) != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatal("the store did not recover")
		}
	}
}
