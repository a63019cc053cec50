//go:build unix

package main

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ferry/ferry/drivers/builtin/server"
)

// asProgram makes the test binary act as the example.
const asProgram = "FERRY_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	goleak.VerifyTestMain(m)
}

func TestPipeline(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	srv, err := server.Start(ctx, server.Options{Dir: t.TempDir(), Address: "127.0.0.1:0"})
	must(err)
	defer func() { must(srv.Shutdown(ctx)) }()
	self, err := os.Executable()
	must(err)

	start := func(service string) (*exec.Cmd, *bufio.Scanner) {
		cmd := exec.CommandContext(ctx, self, service)
		cmd.Env = append(os.Environ(), asProgram+"=1", "GORACE=atexit_sleep_ms=0", "FERRY_URL=ferry://"+srv.Addr().String())
		cmd.Stderr = os.Stderr
		out, err := cmd.StdoutPipe()
		must(err)
		must(cmd.Start())
		return cmd, bufio.NewScanner(out)
	}
	// Only one customer's lines have an order, so they are compared by customer.
	says := func(out *bufio.Scanner, want ...string) {
		t.Helper()
		var ada, others []string
		for len(ada)+len(others) < len(want) && out.Scan() {
			if strings.Contains(out.Text(), `"ada"`) {
				ada = append(ada, out.Text())
			} else {
				others = append(others, out.Text())
			}
		}
		if got := append(ada, others...); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}

	pricing, _ := start("pricing")
	billing, bills := start("billing")
	shop, _ := start("shop")
	must(shop.Wait())
	says(bills, `billed "ada" 2850 cents`, `billed "ada" 1600 cents`, `billed "bo" 450 cents`)
	// Its orders have waited for it.
	shipping, parcels := start("shipping")
	says(parcels, `shipped ["pot" "tea"] to "ada"`, `shipped ["cup" "cup"] to "ada"`, `shipped ["tea"] to "bo"`)

	for _, service := range []*exec.Cmd{pricing, billing, shipping} {
		must(service.Process.Signal(syscall.SIGTERM))
		must(service.Wait())
	}
}
