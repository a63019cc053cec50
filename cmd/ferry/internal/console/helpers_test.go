package console

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	token = "the-token-of-these-tests"
	jobs  = core.Queue("jobs")
	news  = core.Topic("news")
)

// A fixture is a console on a bus of its own.
type fixture struct {
	*testing.T
	bus     *core.Bus
	handler http.Handler
}

func newFixture(t *testing.T, opts ...core.Option) fixture {
	bus, err := core.Open(t.Context(), "mem://", append(opts, core.WithLogger(slog.New(slog.DiscardHandler)))...)
	f := fixture{T: t, bus: bus}
	f.must(err)
	t.Cleanup(func() { f.must(bus.Close(context.Background())) })
	f.handler = New(bus, Options{Token: token, Hosts: []string{"Ops.Example.test:8443"}})
	return f
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) request(name, body string) *http.Request {
	r := httptest.NewRequestWithContext(f.Context(), http.MethodPost, "http://localhost/api/"+name, strings.NewReader(body))
	r.Header.Set("Authorization", "Bearer "+token)
	return r
}

func (f fixture) serve(r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	f.handler.ServeHTTP(w, r)
	return w
}

// ask makes a call that must succeed.
func ask[Reply any](f fixture, name string, request any) (reply Reply) {
	f.Helper()
	body, err := json.Marshal(request)
	f.must(err)
	w := f.serve(f.request(name, string(body)))
	if w.Code != http.StatusOK {
		f.Fatalf("%s: status %d: %s", name, w.Code, w.Body)
	}
	f.must(json.Unmarshal(w.Body.Bytes(), &reply))
	return reply
}

// kill makes dead letters of jobs with the IDs.
func (f fixture) kill(ids ...string) {
	f.Helper()
	sub, err := f.bus.Subscribe(f.Context(), jobs)
	f.must(err)
	for _, id := range ids {
		f.must(f.bus.Publish(f.Context(), jobs, &core.Message{ID: id}))
		d, err := sub.Receive(f.Context())
		f.must(err)
		d.Fail(core.Permanent(errors.New("no good")))
	}
	f.must(sub.Drain(f.Context()))
}

func (f fixture) wantBacklog(r core.Resource, want core.Count) {
	f.Helper()
	info, err := f.bus.Inspect(f.Context(), r)
	f.must(err)
	if info.Backlog != want {
		f.Fatalf("the backlog of %s is %d, want %d", info.Name, info.Backlog, want)
	}
}
