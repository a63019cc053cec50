// Package chaos runs a seeded workload on a backend while it injects faults,
// and judges the outcome by the contract. See docs/chaos.md.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ferry/ferry/integration/chaos/history"
	"github.com/ferry/ferry/integration/chaos/workload"
)

// Settings describe a run.
type Settings struct {
	Seed uint64
	// Messages is the least that must be confirmed, and Rate how many are offered in a second.
	Messages, Rate int
	// Rounds is the number of storms. Each has every kind of fault, and ends in a broker kill.
	Rounds int
	// Recovery is how long work may take to resume.
	Recovery time.Duration
	// Folder gets a folder for each backend, with its history and log. That of a run that passes is removed.
	Folder string
	// Worker is a command that calls [workload.Work] on its standard input.
	Worker []string
	// Ferry is the path of the ferry command.
	Ferry string
	// Progress gets a line for each round.
	Progress *slog.Logger
}

type run struct {
	Settings
	backend Backend
	folder  string
	random  *rand.Rand
	logFile *os.File
	log     *slog.Logger

	// ctx ends at the first failure. children outlasts it, so that they can be examined.
	ctx, children context.Context
	fail          context.CancelCauseFunc
	reapers       sync.WaitGroup
	workers       atomic.Int32

	url string
	// crew holds the workers that last from round to round: those that publish, and then the others.
	crew       []*process
	publishers int

	file   *history.File
	result Result

	mu     sync.Mutex
	events []history.Event
	ledger history.Ledger
}

// Run runs the workload on one backend.
func Run(ctx context.Context, backend Backend, s Settings) Result {
	began := time.Now()
	s.Messages, s.Rate = s.Messages/backend.divisor, s.Rate/backend.divisor
	r := &run{Settings: s, backend: backend, folder: filepath.Join(s.Folder, backend.Name), random: rand.New(rand.NewPCG(s.Seed, 0))}
	r.ctx, r.fail = context.WithCancelCause(ctx)
	defer r.fail(nil)
	err := r.perform()
	r.result.Backend, r.result.Took, r.result.Verdict = backend.Name, time.Since(began), history.Check(r.events)
	if err = errors.Join(err, r.result.judge(r.events, s.Recovery)); err != nil {
		r.result.Err = fmt.Errorf("%s failed with seed %d; its history and logs are in %s:\n%w", backend.Name, s.Seed, r.folder, err)
	} else {
		r.result.Err = os.RemoveAll(r.folder)
	}
	return r.result
}

func (r *run) perform() (err error) {
	if err := os.Mkdir(r.folder, 0o755); err != nil {
		return err
	}
	if r.logFile, err = os.OpenFile(filepath.Join(r.folder, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644); err != nil {
		return err
	}
	defer r.logFile.Close()
	r.log = slog.New(slog.NewTextHandler(r.logFile, nil))
	if r.file, err = history.Open(workload.HistoryPath(r.folder)); err != nil {
		return err
	}
	defer r.file.Close()

	var killChildren context.CancelFunc
	r.children, killChildren = context.WithCancel(context.Background())
	defer r.reapers.Wait()
	defer killChildren()
	if err := r.backend.perform(r); err != nil {
		return err
	}
	effects, err := workload.Effects(context.WithoutCancel(r.ctx), r.folder)
	if err == nil {
		err = r.file.Append(effects...)
	}
	r.look(func() {})
	return errors.Join(context.Cause(r.ctx), err)
}

// rounds plays the rounds with the crew, lets it finish the work, and dismisses it.
func (r *run) rounds(round func(number int), calm func()) {
	defer r.follow()()
	r.await("every lane to work", func() int { return workload.Lanes(r.publishers) - r.ledger.Lanes() })
	// A lone RabbitMQ that is killed while it creates a queue never serves that queue.
	r.await("every queue to exist", func() int { return workload.Unopened(r.events) })
	for number := 0; number < r.Rounds && r.ctx.Err() == nil; number++ {
		round(number)
		r.await("the round's messages", func() int { return r.Messages*(number+1)/r.Rounds - r.ledger.Messages })
		r.look(func() {
			r.Progress.Info(r.backend.Name, "round", number+1, "messages", r.ledger.Messages, "open", r.ledger.Open, "recovery", r.ledger.LastRecovery().Round(time.Millisecond))
		})
	}
	calm()
	for _, p := range r.crew[:r.publishers] {
		p.tell(workload.Command{Hush: true})
	}
	r.drain()
	var leaving sync.WaitGroup
	for _, p := range r.crew {
		if r.ctx.Err() == nil {
			leaving.Go(p.leave)
		} else {
			p.end(syscall.SIGQUIT) // Its goroutines go to the log.
		}
	}
	leaving.Wait()
}

// drain waits until every offered message has its outcome, and every confirmed one is settled.
func (r *run) drain() {
	r.await("the publishers to fall silent", func() int { return r.publishers - r.ledger.Hushed })
	r.await("the last messages", func() int { return r.ledger.Open })
}

// recovers records that the broker has been ready since the given time, and waits for work to resume.
func (r *run) recovers(since time.Time) {
	r.log.Info("broker ready")
	r.must(r.file.Append(history.Event{Kind: history.Ready, At: time.Now().UnixNano(), Ref: since.UnixNano()}))
	var logged int
	r.await("work to resume", func() int {
		idle := r.ledger.Idle()
		if len(idle) != logged {
			r.log.Info("recovering", "idle", idle)
			logged = len(idle)
		}
		return len(idle)
	})
}

func (r *run) must(err error) {
	if err != nil {
		r.fail(err)
	}
}

// sleep reports whether the run goes on.
func (r *run) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-r.ctx.Done():
	}
	return r.ctx.Err() == nil
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}
