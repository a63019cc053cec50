// Command workqueue gives each job to one worker. A job that fails is tried
// again, and one that cannot succeed becomes a dead letter.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
)

const jobs = core.Queue("resize")

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	bus, err := core.Open(ctx, "mem://")
	if err != nil {
		return err
	}
	defer bus.Close(ctx)

	// A queue keeps its messages until there is a worker.
	for _, file := range []string{"cat.png", "huge.png", "notes.txt"} {
		if err := bus.Publish(ctx, jobs, &core.Message{Body: []byte(file)}); err != nil {
			return err
		}
	}

	var pending sync.WaitGroup
	pending.Add(3)
	router := core.NewRouter(bus)
	router.Handle(jobs, func(_ context.Context, m *core.Message) error {
		switch file := string(m.Body); {
		case file == "notes.txt":
			return core.Permanent(errors.New("not an image"))
		case file == "huge.png" && m.Attempt == 1:
			return errors.New("out of memory")
		}
		fmt.Printf("resized %s on attempt %d\n", m.Body, m.Attempt)
		pending.Done()
		return nil
	}, core.Concurrency(4), core.Redelivery(core.Backoff{Attempts: 3, Initial: 10 * time.Millisecond}))
	router.Handle(core.DeadLetters(jobs), func(_ context.Context, m *core.Message) error {
		why, _ := core.DeadLetterOf(m)
		fmt.Printf("gave up on %s: %s\n", m.Body, why.Reason)
		pending.Done()
		return nil
	})
	if err := router.Start(ctx); err != nil {
		return err
	}
	pending.Wait()
	return nil
}
