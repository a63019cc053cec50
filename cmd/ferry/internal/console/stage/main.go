// Command stage serves the console on mem:// and plays scenes for it, for work on
// the page and for the browser tests, which cannot reach into another process's
// memory. It prints the link, plays the scenes that its arguments and then the
// lines of its input name, answers each with "ok", and ends with its input.
package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync/atomic"

	"github.com/ferry/ferry/cmd/ferry/internal/console"
	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
)

// moody is the real driver, but can be made to fail its health check or keep its figures to itself.
type moody struct {
	driver.Driver
	down, secretive atomic.Bool
}

func (m *moody) Ping(ctx context.Context) error {
	if m.down.Load() {
		return errors.New("connection refused")
	}
	return m.Driver.Ping(ctx)
}

func (m *moody) Inspect(ctx context.Context, src driver.Source, spec driver.Spec) (driver.Stats, error) {
	stats, err := m.Driver.Inspect(ctx, src, spec)
	if m.secretive.Load() {
		stats.Backlog, stats.Consumers, stats.Published = driver.Unknown, driver.Unknown, driver.Unknown
	}
	return stats, err
}

func main() {
	ctx := context.Background()
	broker := new(moody)
	bus, err := core.Open(ctx, "mem://", core.WithLogger(slog.New(slog.DiscardHandler)),
		core.WithDriverWrapper(func(d driver.Driver) driver.Driver { broker.Driver = d; return broker }))
	must(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	token := rand.Text()
	mux := http.NewServeMux()
	mux.Handle("/console/", console.New(bus, console.Options{Token: token}))
	go func() { must(http.Serve(listener, mux)) }()
	fmt.Printf("http://%s/console/#token=%s\n", listener.Addr(), token)

	scenes := map[string]func(){
		"orders":  func() { orders(ctx, bus) },
		"hostile": func() { hostile(ctx, bus) },
		"flood":   func() { flood(ctx, bus) },
		"crowd":   func() { crowd(ctx, bus) },
		"down":    func() { broker.down.Store(true) },
		"up":      func() { broker.down.Store(false) },
		"unknown": func() { broker.secretive.Store(true) },
	}
	play := func(name string) {
		if scenes[name] == nil {
			log.Fatalf("no scene is called %q", name)
		}
		scenes[name]()
		fmt.Println("ok")
	}
	for _, name := range os.Args[1:] {
		play(name)
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		play(lines.Text())
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
