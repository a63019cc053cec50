// Command delayed runs jobs at set times. The broker holds them meanwhile, so on
// a durable backend they outlast the process.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
)

const mail = core.Queue("mail")

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	bus, err := core.Open(ctx, "mem://")
	if err != nil {
		return err
	}
	defer bus.Close(ctx)

	sub, err := bus.Subscribe(ctx, mail)
	if err != nil {
		return err
	}
	now := time.Now()
	if err := bus.Publish(ctx, mail,
		&core.Message{Subject: "survey", DeliverAt: now.AddDate(0, 1, 0)},
		&core.Message{Subject: "reminder", DeliverAt: now.Add(time.Second)},
		&core.Message{Subject: "welcome"},
	); err != nil {
		return err
	}

	for range 2 {
		d, err := sub.Receive(ctx)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "sent the %s after %v\n", d.Subject, time.Since(now).Round(time.Second))
		d.Ack()
	}
	if err := sub.Close(ctx); err != nil {
		return err
	}
	info, err := bus.Inspect(ctx, mail)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "still waiting:", info.Backlog)
	return nil
}
