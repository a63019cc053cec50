package activemq

import (
	"context"

	"github.com/Azure/go-amqp"
)

// roundCredit is more than one round can use. The broker does not answer a
// drain that uses up its credit.
const roundCredit = 1 << 28

// drainer is a link that reads in rounds, each of which ends when the broker
// has nothing more at hand. What it reads is consumed, unless it browses.
type drainer struct {
	cn       *conn
	receiver *amqp.Receiver
	// credit grows with each round, because the broker counts unused credit as
	// delivered and go-amqp does not. Both count modulo 2^32.
	credit uint32
}

// reading says what a [drainer] reads.
type reading struct {
	address  string
	selector string
	browse   bool
}

func (r reading) options() amqp.ReceiverOptions {
	options := amqp.ReceiverOptions{Credit: manualCredit, RequestedSenderSettleMode: presettled}
	if r.selector != "" {
		options.Filters = []amqp.LinkFilter{amqp.NewSelectorFilter(r.selector)}
	}
	if r.browse {
		options.SourceDistributionMode = amqp.SourceDistributionModeCopy
	}
	return options
}

func (cn *conn) newDrainer(r reading) (*drainer, error) {
	receiver, err := cn.newReceiver(r.address, r.options())
	if err != nil {
		return nil, err
	}
	return &drainer{cn: cn, receiver: receiver}, nil
}

// round shows visit the messages of one round, and returns how many there were.
// A queue pages more messages in for each round, so only an empty one is its end.
func (d *drainer) round(visit func(*amqp.Message)) (n int, err error) {
	d.cn.draining.Lock()
	defer d.cn.draining.Unlock()
	d.credit += roundCredit
	d.cn.socket.drainCredit.Store(d.credit)

	running, finish := context.WithCancel(context.Background())
	var drainErr error
	go func() {
		defer finish()
		drainErr = d.receiver.DrainCredit(untilBroken, nil)
	}()
	for ; ; n++ {
		m, err := receive(running, d.receiver)
		if err != nil {
			<-running.Done()
			if m = d.receiver.Prefetched(); m == nil {
				break
			}
			unwrap(m)
		}
		visit(m)
	}
	if drainErr == nil && d.cn.Broken() {
		drainErr = errConnClosed // go-amqp reports a drain that was cut short as done.
	}
	return n, drainErr
}

// readAll shows visit every message that is there, and returns how many there were.
func (cn *conn) readAll(r reading, visit func(*amqp.Message)) (total int, err error) {
	d, err := cn.newDrainer(r)
	if err != nil {
		return 0, err
	}
	for n := 1; n > 0 && err == nil; total += n {
		n, err = d.round(visit)
	}
	// A clean detach also shows that the last round ended because it was empty.
	if closeErr := d.receiver.Close(untilBroken); err == nil {
		err = closeErr
	}
	return total, err
}

func discard(*amqp.Message) {}
