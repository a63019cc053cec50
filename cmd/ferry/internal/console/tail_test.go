package console

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry/ferry/core"
)

// startTail returns once the tail listens. The channel yields its response when it has ended.
func (f fixture) startTail(ctx context.Context, body string) <-chan *httptest.ResponseRecorder {
	done := make(chan *httptest.ResponseRecorder, 1)
	go func() { done <- f.serve(f.request("tail", body).WithContext(ctx)) }()
	synctest.Wait()
	return done
}

func (f fixture) framesOf(w *httptest.ResponseRecorder) (frames []frame) {
	f.Helper()
	for lines := json.NewDecoder(w.Body); lines.More(); {
		frames = append(frames, frame{})
		f.must(lines.Decode(&frames[len(frames)-1]))
	}
	return frames
}

func TestTailIsBoundedAndConsumesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.must(f.bus.Declare(t.Context(), news.Group("g")))
		began := time.Now()
		done := f.startTail(t.Context(), `{"topic":"topic:news","subjects":["eu.#"],"where":"n >= 100"}`)
		for i := range 400 {
			n := fmt.Sprint(i)
			f.must(f.bus.Publish(t.Context(), news, &core.Message{ID: n, Key: "k", Subject: []string{"us.x", "eu.x"}[i%2], Headers: map[string]string{"n": n}}))
		}
		frames := f.framesOf(<-done)
		if lasted := time.Since(began); lasted != tailLifetime {
			t.Errorf("the tail lasted %v", lasted)
		}
		burst := frames[1]
		if len(burst.Messages) != frameMessages || burst.Skipped != 150-frameMessages || burst.Messages[frameMessages-1].ID.String() != "399" {
			t.Errorf("got %+v", burst)
		}
		f.wantBacklog(news.Group("g"), 400)
	})
}

func TestTailsAreFewAndEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const body = `{"topic":"topic:news"}`
		f := newFixture(t)
		f.must(f.bus.Declare(t.Context(), news.Group("g")))
		ctx, leave := context.WithCancel(t.Context())
		for range maxTails {
			f.startTail(ctx, body)
		}
		if w := f.serve(f.request("tail", body)); w.Code != http.StatusTooManyRequests {
			t.Errorf("one too many: status %d", w.Code)
		}
		leave()
		synctest.Wait()
		if info, err := f.bus.Inspect(t.Context(), news); err != nil || info.Consumers != 0 {
			t.Errorf("after the pages left: %+v, %v", info, err)
		}

		done := f.startTail(t.Context(), body)
		f.must(f.bus.Close(t.Context()))
		if frames := f.framesOf(<-done); len(frames) != 2 || frames[1].Problem == "" {
			t.Errorf("after the bus closed: %+v", frames)
		}
	})
}
