package rocketmq

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	library "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

// The library leaks goroutines and keeps settings for the whole process, so it
// runs only in children of the test binary, which this variable gives a role.
const roleVariable = "FERRY_TEST_ROLE"

// job is a child's input.
type job struct {
	// NameServer is always given: without one, the library asks a host on the internet.
	NameServer string
	Broker     string
	URL        string
	Topic      string
	Group      string
	Tags       string
	Count      int
	Messages   []plainMessage
}

// outcome is a child's output.
type outcome struct {
	Messages []plainMessage
	Numbers  map[string]int
	Err      string
	Stderr   string `json:"-"`
}

type plainMessage struct {
	ID         string
	Body       []byte
	Properties map[string]string
}

var roles = map[string]func(job) (outcome, error){
	"produce": produce, "consume": consume, "consume-and-commit": consumeAndCommit, "member": member,
	"cancel": sendAfterCancel, "shut-down": leftAfterShutdown, "tls": sendOverTLS, "status": sendStatus,
	"rebalance": orderlyRebalance, "overlap": pullWithoutLock, "commit": commitToNothing, "create": createIllegalTopic,
}

func playRole(role string) int {
	var j job
	var out outcome
	err := json.NewDecoder(os.Stdin).Decode(&j)
	if err == nil && j.NameServer == "" {
		err = errors.New("no name server")
	}
	if err == nil {
		out, err = roles[role](j)
	}
	if err != nil {
		out.Err = err.Error()
	}
	if json.NewEncoder(os.Stdout).Encode(out) != nil {
		return 1
	}
	return 0
}

func child(ctx context.Context, role string, j job) (*exec.Cmd, error) {
	input, err := json.Marshal(j)
	cmd := exec.CommandContext(ctx, os.Args[0])
	// The library's own data races are not under test.
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=exitcode=0 atexit_sleep_ms=0")
	cmd.Stdin = bytes.NewReader(input)
	return cmd, err
}

func runChild(ctx context.Context, role string, j job) (outcome, error) {
	var out outcome
	cmd, err := child(ctx, role, j)
	if err != nil {
		return out, err
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	data, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(data, &out)
	}
	if out.Stderr = stderr.String(); err == nil && out.Err != "" {
		err = errors.New(out.Err)
	}
	if err != nil {
		err = fmt.Errorf("the library, as %s: %w\n%s", role, err, out.Stderr[max(len(out.Stderr)-2000, 0):])
	}
	return out, err
}

func peer(t *testing.T, role string, j job) outcome {
	t.Helper()
	out, err := runChild(testContext(t), role, j)
	must(t, err)
	return out
}

func (j job) resolver() primitive.NsResolver {
	return primitive.NewPassthroughResolver([]string{j.NameServer})
}

func (j job) producer(opts ...producer.Option) (library.Producer, error) {
	p, err := library.NewProducer(append(opts,
		producer.WithNsResolver(j.resolver()), producer.WithGroupName("plain"))...)
	if err != nil {
		return nil, err
	}
	return p, p.Start()
}

func (j job) consumerOptions(more ...consumer.Option) []consumer.Option {
	return append(more, consumer.WithNsResolver(j.resolver()),
		consumer.WithGroupName(j.Group), consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset))
}

func produce(j job) (out outcome, err error) {
	p, err := j.producer()
	if err != nil {
		return out, err
	}
	for _, m := range j.Messages {
		message := primitive.NewMessage(j.Topic, m.Body)
		for name, value := range m.Properties {
			message.WithProperty(name, value)
		}
		result, err := p.SendSync(context.Background(), message)
		if err != nil {
			return out, err
		}
		if result.Status != primitive.SendOK {
			return out, fmt.Errorf("send status %d", result.Status)
		}
		out.Messages = append(out.Messages, plainMessage{ID: result.MsgID})
	}
	return out, nil
}

// push starts a push consumer, whose messages come out of the channel.
func (j job) push(more ...consumer.Option) (library.PushConsumer, <-chan plainMessage, error) {
	c, err := library.NewPushConsumer(j.consumerOptions(more...)...)
	if err != nil {
		return nil, nil, err
	}
	received := make(chan plainMessage, 1000)
	selector := consumer.MessageSelector{Type: consumer.TAG, Expression: cmp.Or(j.Tags, "*")}
	err = c.Subscribe(j.Topic, selector, func(_ context.Context, msgs ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		for _, m := range msgs {
			received <- plainMessage{ID: m.MsgId, Body: m.Body, Properties: m.GetProperties()}
		}
		return consumer.ConsumeSuccess, nil
	})
	if err != nil {
		return nil, nil, err
	}
	return c, received, c.Start()
}

func consume(j job) (out outcome, err error) {
	_, received, err := j.push()
	for err == nil && len(out.Messages) < j.Count {
		out.Messages = append(out.Messages, <-received)
	}
	return out, err
}

func consumeAndCommit(j job) (out outcome, err error) {
	c, received, err := j.push()
	if err != nil {
		return out, err
	}
	for range j.Count {
		<-received
	}
	// The library notes an offset after its handler returns, and commits without waiting.
	time.Sleep(time.Second)
	err = c.Shutdown()
	time.Sleep(time.Second)
	return out, err
}
