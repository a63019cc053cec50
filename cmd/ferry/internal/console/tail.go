package console

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/core"
)

const (
	// A browser opens six connections to a host, and the page needs two for the rest.
	maxTails = 4
	// A tail costs the broker as much as a consumer does, so a forgotten one ends.
	tailLifetime = 15 * time.Minute

	frameInterval = 250 * time.Millisecond
	frameMessages = 25
	writeTimeout  = 10 * time.Second
)

type tailRequest struct {
	Topic    string   `json:"topic"`
	Subjects []string `json:"subjects"`
	Where    string   `json:"where"`
}

// A frame is one line of a tail: the newest messages of an interval.
type frame struct {
	Messages []message `json:"messages,omitempty"`
	// Skipped counts the interval's older ones.
	Skipped int `json:"skipped,omitempty"`
	// Gap says that the subscription itself may have missed some.
	Gap     bool   `json:"gap,omitempty"`
	Problem string `json:"problem,omitempty"`
}

func (c *console) tail(w http.ResponseWriter, r *http.Request) {
	var req tailRequest
	if err := readJSON(w, r, &req); err != nil {
		writeError(w, err)
		return
	}
	select {
	case c.tails <- struct{}{}:
		defer func() { <-c.tails }()
	default:
		writeError(w, refuse(http.StatusTooManyRequests, "%d live tails are open already; stop one first", maxTails))
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), tailLifetime)
	defer cancel()
	var gap atomic.Bool
	sub, err := c.listen(ctx, req, func(error) { gap.Store(true) })
	if err != nil {
		writeError(w, err)
		return
	}
	defer func() {
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), healthTimeout)
		defer cancel()
		_ = sub.Close(closing)
	}()

	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Accel-Buffering", "no")
	// The first frame is empty, and says that nothing is missed from here on.
	for next, open := (frame{}), true; writeFrame(w, next) == nil && open && ctx.Err() == nil; {
		next, open = collect(ctx, sub)
		next.Gap = gap.Swap(false)
	}
}

func (c *console) listen(ctx context.Context, req tailRequest, onGap func(error)) (*core.Subscription, error) {
	topic, err := parseAs[core.Topic](req.Topic, "a topic")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, actionTimeout)
	defer cancel()
	// Subscribing to a topic that is not there would create it.
	if _, err := c.bus.Inspect(ctx, topic); err != nil {
		return nil, err
	}
	opts := []core.SubscribeOption{core.OnGap(onGap)}
	if len(req.Subjects) > 0 {
		opts = append(opts, core.Subjects(req.Subjects...))
	}
	if req.Where != "" {
		opts = append(opts, core.Where(req.Where))
	}
	return c.bus.Subscribe(ctx, topic.Live(), opts...)
}

// collect receives for one interval, and reports whether the subscription is still open.
func collect(ctx context.Context, sub *core.Subscription) (f frame, open bool) {
	ctx, cancel := context.WithTimeout(ctx, frameInterval)
	defer cancel()
	var newest []*core.Message
	open = true
	for ctx.Err() == nil {
		d, err := sub.Receive(ctx)
		if err != nil {
			if open = errors.Is(err, ctx.Err()); !open {
				f.Problem = describe(err)
			}
			break
		}
		if len(newest) == frameMessages {
			newest = slices.Delete(newest, 0, 1)
			f.Skipped++
		}
		newest = append(newest, d.Message)
		d.Ack()
	}
	f.Messages = messagesOf(newest)
	if err := sub.Health(); err != nil && open {
		f.Problem = describe(err)
	}
	return f, open
}

func writeFrame(w http.ResponseWriter, f frame) error {
	control := http.NewResponseController(w)
	if err := control.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil && !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	if err := json.NewEncoder(w).Encode(f); err != nil {
		return err
	}
	return control.Flush()
}
