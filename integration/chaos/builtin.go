package chaos

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"syscall"
	"time"

	"github.com/ferry/ferry/integration/brokers"
)

// onServer runs the workload on "ferry serve".
func onServer(r *run) error {
	address, err := brokers.FreeAddr()
	if err != nil {
		return err
	}
	proxy := brokers.NewProxy()
	defer proxy.Close()
	proxied, err := proxy.Forward("127.0.0.1:0", address)
	if err != nil {
		return err
	}
	r.url = "ferry://" + proxied

	var server *process
	b := lone{
		kill: func(context.Context) error {
			server.end(syscall.SIGKILL)
			return nil
		},
		restart: func(context.Context) error {
			server = r.spawn("ferry serve", r.Ferry, "serve", "--data", filepath.Join(r.folder, "store"), "--listen", address)
			return r.awaitHealth(address)
		},
	}
	if err := b.restart(r.ctx); err != nil {
		return err
	}
	r.storms(b, proxy)
	return b.kill(r.ctx)
}

func (r *run) awaitHealth(address string) error {
	client := http.Client{Timeout: time.Second}
	for began := time.Now(); time.Since(began) < stuckAfter; {
		if response, err := client.Get("http://" + address + "/healthz"); err == nil {
			if response.Body.Close(); response.StatusCode == http.StatusOK {
				return nil
			}
		}
		if !r.sleep(50 * time.Millisecond) {
			return context.Cause(r.ctx)
		}
	}
	return fmt.Errorf("ferry serve was not healthy within %v", stuckAfter)
}

// onFile runs the workload in one process, and kills that ten times in each round, some of them as it starts.
func onFile(r *run) error {
	r.url = (&url.URL{Scheme: "file", Path: filepath.Join(r.folder, "store")}).String()
	r.publishers, r.crew = 1, []*process{r.startWorker(0, r.Rate, true)}
	r.rounds(func(int) {
		for kills := 1; kills <= 10 && r.sleep(between(r.random, 0, 3*time.Second)); kills++ {
			r.crew[0].end(syscall.SIGKILL)
			r.result.Faults++
			r.result.BrokerKills++
			r.crew[0] = r.startWorker(0, r.Rate, true)
		}
		r.recovers(time.Now())
	}, func() {})
	return nil
}
