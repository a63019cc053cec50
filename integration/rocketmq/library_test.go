package rocketmq

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/integration/brokers"
)

// These tests show why the driver has a transport of its own. One that fails
// means that the library has improved.

func TestLibraryFallsShort(t *testing.T) {
	t.Parallel()
	b := backend.Broker(t)
	bus := open(t, scratch(b))
	fresh := func(t *testing.T) job {
		topic := core.Topic(unique("t"))
		must(t, bus.Publish(testContext(t), topic, onEveryShard(4)...))
		return job{NameServer: b.Addr(brokers.Plain), Broker: b.RocketMQBrokerAddr(), Topic: physical(t, bus, topic), Group: unique("plain")}
	}
	for name, test := range map[string]func(*testing.T){
		"rule 26: a cancelled send goes on": func(t *testing.T) {
			if peer(t, "cancel", fresh(t)).Numbers["blocked"] == 0 {
				t.Error("it returned")
			}
		},
		"rule 28: goroutines outlive Shutdown, and it logs to stderr": func(t *testing.T) {
			if out := peer(t, "shut-down", fresh(t)); out.Numbers["goroutines"] == 0 || !strings.Contains(out.Stderr, "level=info") {
				t.Errorf("%d goroutines were left, and it wrote %.200q", out.Numbers["goroutines"], out.Stderr)
			}
		},
		"rules 28 and 30: TLS trusts anyone, and is set for the whole process": func(t *testing.T) {
			if peer(t, "tls", fresh(t)).Numbers["spread"] == 0 {
				t.Error("a second client did not take on the first one's TLS")
			}
		},
		"rule 8: a queue stays locked after a rebalance": func(t *testing.T) {
			if peer(t, "rebalance", fresh(t)).Numbers["stuck"] == 0 {
				t.Error("every queue was handed over")
			}
		},
		"rule 9: a pull consumer reads a queue that another member has locked": func(t *testing.T) {
			j := fresh(t)
			attached := core.AttachTopic(j.Topic)
			sub := subscribe(t, bus, attached.Group(j.Group))
			must(t, bus.Publish(testContext(t), attached, onEveryShard(4)...))
			take(t, sub, 4)
			if peer(t, "overlap", j).Numbers["read"] == 0 {
				t.Error("it read nothing")
			}
		},
		"rule 15: a commit that the broker rejects is reported as done": func(t *testing.T) { peer(t, "commit", fresh(t)) },
		"rule 7: a topic that the broker rejects is reported as made":   func(t *testing.T) { peer(t, "create", fresh(t)) },
		"a name server cannot be given by host name": func(t *testing.T) {
			if _, err := primitive.NewNamesrvAddr("localhost:9876"); err == nil {
				t.Error("it was accepted")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// Rule 1, on a broker that waits in vain for a replica.
func TestOnlySendOKIsSuccess(t *testing.T) {
	b, ctx := backend.Broker(t), testContext(t)
	bus := open(t, scratch(b, "publish_timeout=3s"))
	const jobs = core.Queue("jobs")
	must(t, bus.Declare(ctx, jobs))
	setRole := func(role string) {
		administer(t, b, "updateBrokerConfig", "-b", b.RocketMQBrokerAddr(), "-k", "brokerRole", "-v", role)
	}
	setRole("SYNC_MASTER")
	defer setRole("ASYNC_MASTER")

	out := peer(t, "status", job{NameServer: b.Addr(brokers.Plain), Topic: physical(t, bus, jobs)})
	if status := primitive.SendStatus(out.Numbers["status"]); status != primitive.SendFlushSlaveTimeout {
		t.Errorf("the library returned no error, with status %d", status)
	}
	err := bus.Publish(ctx, jobs, text("m"))
	failure, ok := errors.AsType[*core.PublishError](err)
	if !ok || failure.Results[0].Outcome != core.Unknown || !strings.Contains(err.Error(), "FLUSH_SLAVE_TIMEOUT") {
		t.Errorf("got %v, want an unknown outcome that names the broker's answer", err)
	}
}

func numbers(name string, n int) outcome { return outcome{Numbers: map[string]int{name: n}} }

func sendStatus(j job) (outcome, error) {
	p, err := j.producer()
	if err != nil {
		return outcome{}, err
	}
	result, err := p.SendSync(context.Background(), primitive.NewMessage(j.Topic, []byte("m")))
	if err != nil {
		return outcome{}, err
	}
	return numbers("status", int(result.Status)), nil
}

// silentServer points j at a name server that never answers, and gives the first byte sent to it.
func silentServer(j *job) (<-chan byte, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	j.NameServer = listener.Addr().String()
	first := make(chan byte)
	go func() {
		if conn, err := listener.Accept(); err == nil {
			b := make([]byte, 1)
			if _, err := conn.Read(b); err == nil {
				first <- b[0]
			}
			time.Sleep(time.Minute)
			conn.Close()
		}
	}()
	return first, nil
}

func sendAfterCancel(j job) (outcome, error) {
	asked, err := silentServer(&j)
	if err != nil {
		return outcome{}, err
	}
	p, err := j.producer()
	if err != nil {
		return outcome{}, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	returned := make(chan struct{})
	go func() {
		_, _ = p.SendSync(ctx, primitive.NewMessage(j.Topic, []byte("m"))) // Only when it returns matters.
		close(returned)
	}()
	<-asked
	cancel()
	select {
	case <-returned:
		return outcome{}, nil
	case <-time.After(2 * time.Second):
		return numbers("blocked", 1), nil
	}
}

func leftAfterShutdown(j job) (outcome, error) {
	c, received, err := j.push()
	if err != nil {
		return outcome{}, err
	}
	<-received
	err = c.Shutdown()
	time.Sleep(3 * time.Second)
	stacks := make([]byte, 1<<20)
	return numbers("goroutines", strings.Count(string(stacks[:runtime.Stack(stacks, true)]), "created by github.com/apache/rocketmq-client-go")), err
}

// The broker's certificate comes from an authority that this process has never heard of.
func sendOverTLS(j job) (outcome, error) {
	if conn, err := tls.Dial("tcp", j.NameServer, nil); err == nil {
		return outcome{}, errors.Join(errors.New("the certificate is trusted"), conn.Close())
	}
	p, err := j.producer(producer.WithTls(true))
	if err == nil {
		_, err = p.SendSync(context.Background(), primitive.NewMessage(j.Topic, []byte("m")))
	}
	if err != nil {
		return outcome{}, err
	}
	first, err := silentServer(&j)
	if err != nil {
		return outcome{}, err
	}
	if p, err = j.producer(producer.WithInstanceName("without-tls")); err != nil {
		return outcome{}, err
	}
	go func() { _, _ = p.SendSync(context.Background(), primitive.NewMessage(j.Topic, []byte("m"))) }()
	const tlsHandshake = 0x16
	if <-first == tlsHandshake {
		return numbers("spread", 1), nil
	}
	return outcome{}, nil
}

func orderlyRebalance(j job) (outcome, error) {
	_, first, err := j.push(consumer.WithConsumerOrder(true), consumer.WithInstance("first"))
	if err != nil {
		return outcome{}, err
	}
	for range 4 {
		<-first
	}
	_, second, err := j.push(consumer.WithConsumerOrder(true), consumer.WithInstance("second"))
	if err != nil {
		return outcome{}, err
	}
	// The first consumer drops half of the queues when it hears of the second.
	time.Sleep(3 * time.Second)
	j.Messages = []plainMessage{{Body: []byte("a")}, {Body: []byte("b")}, {Body: []byte("c")}, {Body: []byte("d")}}
	if _, err := produce(j); err != nil {
		return outcome{}, err
	}
	select {
	case <-second:
		return outcome{}, nil
	case <-time.After(8 * time.Second):
		return numbers("stuck", len(j.Messages)-len(first)), nil
	}
}

type puller interface {
	PullFrom(context.Context, *primitive.MessageQueue, int64, int) (*primitive.PullResult, error)
	UpdateOffset(*primitive.MessageQueue, int64) error
	PersistOffset(context.Context, string) error
}

func (j job) puller() (puller, *primitive.MessageQueue, error) {
	c, err := consumer.NewPullConsumer(j.consumerOptions(consumer.WithPullBatchSize(1))...)
	if err == nil {
		err = c.Subscribe(j.Topic, consumer.MessageSelector{})
	}
	if err == nil {
		err = c.Start()
	}
	return c, &primitive.MessageQueue{Topic: j.Topic, BrokerName: brokers.RocketMQBrokerName}, err
}

func pullWithoutLock(j job) (outcome, error) {
	c, queue, err := j.puller()
	if err != nil {
		return outcome{}, err
	}
	result, err := c.PullFrom(context.Background(), queue, 0, 1)
	if err != nil {
		return outcome{}, err
	}
	return numbers("read", len(result.GetMessageExts())), nil
}

// The broker answers a commit on a deleted topic with an error.
func commitToNothing(j job) (outcome, error) {
	ctx := context.Background()
	c, queue, err := j.puller()
	if err != nil {
		return outcome{}, err
	}
	tool, err := admin.NewAdmin(admin.WithResolver(j.resolver()))
	if err == nil {
		err = tool.DeleteTopic(ctx, admin.WithTopicDelete(j.Topic), admin.WithBrokerAddrDelete(j.Broker), admin.WithNameSrvAddr([]string{j.NameServer}))
	}
	return outcome{}, errors.Join(err, c.UpdateOffset(queue, 1), c.PersistOffset(ctx, j.Topic))
}

func createIllegalTopic(j job) (outcome, error) {
	tool, err := admin.NewAdmin(admin.WithResolver(j.resolver()))
	if err == nil {
		err = tool.CreateTopic(context.Background(), admin.WithTopicCreate("no.dots.allowed"), admin.WithBrokerAddrCreate(j.Broker))
	}
	return outcome{}, err
}
