// Command ordered handles the messages of each key in order, even through a retry.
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

const events = core.Queue("account-events")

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

	accounts, steps := []string{"account-1", "account-2"}, []string{"open", "deposit", "close"}
	for _, step := range steps {
		for _, account := range accounts {
			if err := bus.Publish(ctx, events, &core.Message{Key: account, Body: []byte(step)}); err != nil {
				return err
			}
		}
	}

	var pending sync.WaitGroup
	pending.Add(len(accounts) * len(steps))
	// One key never runs twice at once, so a log for each key needs no lock.
	logs := map[string]*[]string{"account-1": {}, "account-2": {}}
	router := core.NewRouter(bus)
	router.Handle(events, func(_ context.Context, m *core.Message) error {
		entries := logs[m.Key]
		if m.Key == "account-1" && string(m.Body) == "deposit" && m.Attempt == 1 {
			*entries = append(*entries, "(failed)")
			return errors.New("the ledger is busy") // Its "close" waits, and account-2 goes on.
		}
		*entries = append(*entries, string(m.Body))
		pending.Done()
		return nil
	}, core.Redelivery(core.Backoff{Initial: 10 * time.Millisecond}))
	if err := router.Start(ctx); err != nil {
		return err
	}
	pending.Wait()

	for _, account := range accounts {
		fmt.Println(account, *logs[account])
	}
	return nil
}
