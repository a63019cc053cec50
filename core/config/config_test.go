package config

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func ExampleLoad() {
	ctx := context.Background()
	cfg, err := Load("testdata/ferry.yaml")
	if err != nil {
		log.Fatal(err)
	}
	bus, err := cfg.Open(ctx, core.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		log.Fatal(err)
	}
	defer bus.Close(ctx)

	// The group is declared, so it keeps this until it has a member.
	orders := core.Topic("orders")
	if err := bus.Publish(ctx, orders, &core.Message{}); err != nil {
		log.Fatal(err)
	}
	dead := make(chan core.DeadLetter)
	router := core.NewRouter(cfg.Subscriber(bus))
	router.Handle(orders.Group("billing"), func(context.Context, *core.Message) error { return errors.New("declined") })
	router.Handle(core.DeadLetters(orders.Group("billing")), func(_ context.Context, m *core.Message) error {
		why, _ := core.DeadLetterOf(m)
		dead <- why
		return nil
	})
	if err := router.Start(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v\n", <-dead)
	// Output: {Origin:topic:orders:billing Attempts:2 Reason:declined}
}

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFileAsWindowsSavesIt(t *testing.T) {
	sample, err := os.ReadFile("testdata/ferry.yaml")
	if err != nil {
		t.Fatal(err)
	}
	cfg, err := Load(write(t, t.TempDir(), "ferry.yaml", "\ufeff---\r\n"+strings.ReplaceAll(string(sample), "\n", " \r\n")+"---\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	bus, err := cfg.Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer bus.Close(t.Context())
	if err := bus.Publish(t.Context(), core.Queue("jobs"), &core.Message{Priority: core.High}); err != nil {
		t.Errorf("the queue has no priorities: %v", err)
	}
	if info, err := bus.Inspect(t.Context(), core.Topic("orders")); err != nil || info.Shards != 8 {
		t.Errorf("got %d shards and error %v, want 8", info.Shards, err)
	}
	if got := fmt.Sprint(cfg.Sources()); got != "[queue:jobs topic:orders:billing]" {
		t.Errorf("sources are %s", got)
	}
}

func TestMistakesNameTheirLineAndNoSecret(t *testing.T) {
	const head = "url: mem://\n"
	const route = head + "routes:\n  queue:a:\n    "
	for text, want := range map[string]string{
		"":                                        `needs a "url"`,
		head + "pasword: hunter2":                 `line 2: unknown key "pasword"`,
		head + "url: mem://b":                     `line 2: mapping key "url" already defined`,
		head + "tls: hunter2":                     "line 2: expected keys with values",
		head + "password: *hunter2":               "needs quotes",
		head + "password: {hunter2}":              "line 2: expected text, {env: NAME} or {file: PATH}",
		head + "options:\n  namespace:":           `option "namespace" has no value`,
		head + "declare: queue:a":                 "line 2: expected a list",
		head + "declare: [orders]":                `line 2: "orders" is not written as`,
		head + "declare: [topic:orders]":          "line 2: \"topic:orders\" cannot be consumed",
		head + "---\n" + head:                     "line 2: a second document",
		route + "concurency: 2":                   `line 4: unknown key "concurency"`,
		route + "concurrency: 1.5":                "line 4: expected a whole number",
		route + "prefetch: 0":                     "line 4: expected a whole number",
		route + "backoff: {initial: 5}":           "line 4: expected a duration",
		route + "backoff: {attempts: never}":      `line 4: expected a whole number from 1 up, or "forever"`,
		route + "backoff: {initial: 1m, max: 1s}": "line 3: the backoff's initial is more",
		strings.Repeat("#", maxFileSize+1):        "larger than 1 MiB",
	} {
		_, err := Load(write(t, t.TempDir(), "ferry.yaml", text))
		if !errors.Is(err, core.ErrInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}

// opened is what the scheme "spy" was last opened with.
var opened *driver.Config

func init() {
	driver.Register("spy", driver.Scheme{Port: 1, Open: func(_ context.Context, cfg *driver.Config) (driver.Driver, error) {
		opened = cfg
		return nil, errors.ErrUnsupported
	}})
}

func TestSecretsAndTLSReachTheDriver(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "password", "\ufeffp@ss /word\r\n")
	write(t, dir, "token", "first\n")
	cfg, err := Load(write(t, dir, "ferry.yaml", `
url: {env: TEST_FERRY_URL}
user: shop
password: {file: password}
token: {file: token}
tls:
  # ca: ca.pem
`))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := cfg.Open(t.Context()); err == nil || !strings.Contains(err.Error(), `line 2: the environment variable "TEST_FERRY_URL" is not set`) {
		t.Fatalf("got %v", err)
	}
	t.Setenv("TEST_FERRY_URL", "spy://broker?namespace=a")
	if _, err := cfg.Open(t.Context()); !errors.Is(err, errors.ErrUnsupported) {
		t.Fatal(err)
	}
	write(t, dir, "token", "second\n")
	token, err := opened.Token(t.Context())
	if opened.User != "shop" || opened.Password != "p@ss /word" || opened.Namespace != "a" || opened.TLS == nil || token != "second" {
		t.Errorf("got %+v, token %q, error %v", opened, token, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("url: a\nroutes: {queue:a: {backoff: {max: 1s}}}\ndeclare: [~, live:a]\n---\n")
	f.Add("url: a\nroutes: {~: {}}")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := parse(strings.NewReader(text))
		if err != nil {
			return
		}
		for _, s := range (&Config{file: parsed}).Sources() {
			if _, err := core.ParseSource(core.NameOf(s)); err != nil {
				t.Errorf("accepted a source that is not one: %v", err)
			}
		}
	})
}
