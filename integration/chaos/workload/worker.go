package workload

import (
	"context"
	"database/sql"
	"encoding/json"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/all" // Any backend may be under test.
	"github.com/ferry/ferry/integration/chaos/history"
)

// closeTimeout bounds a worker's orderly exit.
const closeTimeout = 10 * time.Second

// Config tells a worker what to do. It is the first value of its input.
type Config struct {
	URL, Folder string
	Seed        uint64
	// Number is unique in the run.
	Number uint16
	// Rate is the messages that it publishes in a second. With zero, it neither publishes nor calls.
	Rate    int
	Consume bool
}

// Command is a later value of a worker's input.
type Command struct {
	// LingerUntil makes the next handler of a keyed message run until then.
	LingerUntil time.Time
	// Hush ends publishing and calling.
	Hush bool
}

// HistoryPath returns where the workers of a run record.
func HistoryPath(folder string) string { return filepath.Join(folder, "history") }

// BrakePath returns the name of a file that slows the publishers of a run while it exists.
func BrakePath(folder string) string { return filepath.Join(folder, "brake") }

type worker struct {
	Config
	bus         *core.Bus
	db          *sql.DB
	history     *history.File
	log         *slog.Logger
	lingerUntil atomic.Int64
	tasks       sync.WaitGroup
}

// Work is the life of one process. It reads JSON values from input, and closes its bus when that ends.
func Work(input io.Reader) (err error) {
	w, decoder := new(worker), json.NewDecoder(input)
	if err := decoder.Decode(&w.Config); err != nil {
		return err
	}
	w.log = slog.New(unplanned{slog.NewTextHandler(os.Stderr, nil)}).With("process", w.Number)
	if w.history, err = history.Open(HistoryPath(w.Folder)); err != nil {
		return err
	}
	defer w.history.Close()
	if w.db, err = openDatabase(w.Folder); err != nil {
		return err
	}
	defer w.db.Close()
	w.db.SetMaxOpenConns(1)

	alive, leave := context.WithCancel(context.Background())
	publishing, hush := context.WithCancel(alive)
	defer hush()
	go func() {
		defer leave()
		for c := (Command{}); decoder.Decode(&c) == nil; {
			if w.lingerUntil.Store(max(c.LingerUntil.UnixMilli(), 0) * int64(time.Millisecond)); c.Hush {
				hush()
			}
		}
	}()
	w.run(alive, publishing)
	return nil
}

func (w *worker) run(alive, publishing context.Context) {
	opened := w.persist(alive, func() (err error) {
		w.bus, err = core.Open(alive, w.URL, core.WithLogger(w.log))
		return err
	})
	if !opened {
		return
	}
	if w.Consume {
		w.persist(alive, func() error { return w.consume(alive) })
	}
	if w.Rate > 0 && w.persist(publishing, func() error { return w.bus.Declare(publishing, sources[:]...) }) {
		w.tasks.Go(func() { w.publish(publishing) })
		w.tasks.Go(func() { w.call(publishing) })
	}
	w.log.Info("started")
	<-alive.Done()
	w.tasks.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	w.log.Info("left", "error", w.bus.Close(ctx))
}

// persist repeats a step of starting up, which may fall into a fault, and reports whether it succeeded before ctx ended.
func (w *worker) persist(ctx context.Context, step func() error) bool {
	for ; ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
		err := step()
		if err == nil || ctx.Err() != nil {
			return err == nil
		}
		w.log.Warn("cannot start", "error", err)
	}
	return false
}

func (w *worker) record(events ...history.Event) {
	now := time.Now().UnixNano()
	for i := range events {
		events[i].Process, events[i].At = w.Number, now
	}
	if err := w.history.Append(events...); err != nil {
		// Not a panic, which a router would recover from.
		w.log.Error("cannot record", "error", err)
		os.Exit(1)
	}
}

// unplanned keeps the planned failures of handlers out of a log.
type unplanned struct{ slog.Handler }

func (h unplanned) WithAttrs(attrs []slog.Attr) slog.Handler {
	return unplanned{h.Handler.WithAttrs(attrs)}
}

func (h unplanned) Handle(ctx context.Context, r slog.Record) error {
	for attr := range r.Attrs {
		if strings.Contains(attr.Value.String(), errPlanned.Error()) {
			return nil
		}
	}
	return h.Handler.Handle(ctx, r)
}
