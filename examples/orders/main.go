// Orders runs an order pipeline on the backend that FERRY_URL names, or on the
// built-in durable broker in a temporary folder.
//
//	go run ./examples/orders [FILE.jsonl]
//
// Each order is priced by RPC, then billed and shipped by two groups, in order
// for each customer. It prints what it observed, and fails if that is not what
// the file calls for. Without a file it reads orders.jsonl from this folder.
package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"os"
	"os/signal"
	"strings"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/all"
)

//go:embed orders.jsonl
var sample string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Getenv("FERRY_URL"), os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "orders:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, busURL string, args []string, out io.Writer) (err error) {
	orders, err := load(args)
	if err != nil {
		return err
	}
	if busURL == "" {
		dir, err := os.MkdirTemp("", "ferry-orders-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		busURL = "file:" + url.PathEscape(dir)
	}
	// The failures that Ferry would log are planned, and are in the report.
	bus, err := core.Open(ctx, busURL, core.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, bus.Close(context.WithoutCancel(ctx))) }()

	want := expect(orders)
	got, err := process(ctx, bus, orders, want.outcomes)
	fmt.Fprintf(out, "orders read: %d\n%s", len(orders), got)
	if err != nil {
		return err
	}
	if got.String() != want.String() {
		return fmt.Errorf("the counts do not add up; the file calls for\n%s", want)
	}
	fmt.Fprintln(out, "The counts add up, and each customer's orders kept their order.")
	return nil
}

func load(args []string) ([]Order, error) {
	switch len(args) {
	case 0:
		return readOrders(strings.NewReader(sample))
	case 1:
		file, err := os.Open(args[0])
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return readOrders(file)
	}
	return nil, errors.New("usage: orders [FILE.jsonl]")
}

func process(ctx context.Context, bus *core.Bus, orders []Order, outcomes int) (*ledger, error) {
	// Names of its own keep a run apart from any other on the same broker.
	run := strings.ToLower(core.NewID()[:8])
	p := &pipeline{bus: bus, seen: newLedger(), quotes: core.Queue("quotes-" + run), orders: core.Topic("orders-" + run)}
	router := p.router(len(orders))
	if err := router.Start(ctx); err != nil {
		return p.seen, err
	}
	err := p.place(ctx, orders)
	if err == nil {
		err = p.seen.await(ctx, outcomes)
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), core.DrainTimeout)
	defer cancel()
	err = errors.Join(err, router.Shutdown(ctx))
	if err == nil && bus.Capabilities().Delete {
		err = errors.Join(bus.Delete(ctx, p.quotes), bus.Delete(ctx, p.orders))
	}
	return p.seen, err
}
