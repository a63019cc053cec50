package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
)

// conclude acts on the answer to a lane's batch. If there is a problem, again says
// whether this Send should try once more.
func (p *producer) conclude(ctx context.Context, x *exchange, l *lane) (again bool, problem error) {
	if x.err != nil {
		_, neverLeft := errors.AsType[unreached](x.err)
		l.doubtful = l.doubtful || !neverLeft
		return false, x.err
	}
	block := x.answer(l.partition)
	if block == nil {
		l.doubtful = true
		return false, sarama.ErrIncompleteResponse
	}
	code := sarama.KError(block.ErrorCode)
	if code == sarama.ErrNoError || code == sarama.ErrDuplicateSequenceNumber {
		l.stored()
		return false, nil
	}
	problem = explain(failure(code, "write to topic", p.to.topic), block.ErrorMessage)
	switch code {
	case sarama.ErrOutOfOrderSequenceNumber, sarama.ErrUnknownProducerID, sarama.ErrInvalidProducerEpoch:
		l.restart()
		return true, problem
	case sarama.ErrMessageSizeTooLarge, sarama.ErrMessageSetSizeTooLarge, sarama.ErrInvalidRecord:
		if l.doubtful { // It was the same batch, and so got the same answer.
			l.doubtful = false
			l.restart()
		}
		return p.reject(ctx, l, problem)
	case sarama.ErrUnknownTopicOrPartition:
		return true, problem
	case sarama.ErrNotEnoughReplicas:
		return false, problem
	}
	if errors.Is(problem, driver.ErrRefused) {
		return false, problem
	}
	// Even a broker that is no longer the leader may have appended it first.
	l.doubtful = true
	return isUnsettled(problem) || code == sarama.ErrNotEnoughReplicasAfterAppend, problem
}

// reject deals with a batch that was refused for its content, so that only the
// records at fault fail.
func (p *producer) reject(ctx context.Context, l *lane, refusal error) (again bool, problem error) {
	size := l.fill(p.batchLimit)
	code := codeOf(refusal)
	if l.batch > 1 {
		if code == sarama.ErrInvalidRecord {
			l.batch = 1
		} else {
			l.batch, p.batchLimit = 0, min(p.batchLimit, size/2)
		}
		return false, nil
	}
	if code == sarama.ErrMessageSizeTooLarge {
		refusal = fmt.Errorf("%w (see the topic's %s)", refusal, sizeSetting)
		if limit := messageLimit(max(size, p.client.cfg.MaxBody) + driver.MaxOverhead); p.to.grows {
			var err error
			if p.raisedTo < limit {
				err = p.client.raiseMessageLimit(ctx, p.to.topic, limit)
			}
			if err == nil {
				p.raisedTo = limit
				return true, refusal // The leader hears of it a moment later.
			}
			if !errors.Is(err, driver.ErrRefused) {
				return false, err
			}
			refusal = fmt.Errorf("%w; %w", refusal, err)
		}
	}
	p.fail(l.places[l.sent], refusal)
	l.sent, l.batch = l.sent+1, 0
	return false, nil
}
