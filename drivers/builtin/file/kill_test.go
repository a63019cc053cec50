package file

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/ferry/ferry/core/driver"
	bt "github.com/ferry/ferry/drivers/builtin/internal/brokertest"
)

const childEnv = "FERRY_TEST_CHILD_STORE"

var delayed = bt.Queue("delayed")

// childT lets the child use the test helpers.
type childT struct{}

func (childT) Helper()                           {}
func (childT) Cleanup(func())                    {}
func (childT) Context() context.Context          { return context.Background() }
func (childT) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

// runChild sends and consumes until it is killed, and prints what is durable.
func runChild(dir string) {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1) // The parent is gone.
	}()
	c := bt.Open(childT{}, "file://"+dir)
	c.Create(jobs, delayed, billing)
	c.Put(delayed, &driver.Record{ID: "retry", Attempts: 3, Due: time.Now().Add(300 * time.Millisecond).UnixMilli()})
	c.Put(orders, bt.Records(0, 2, 0, 0)...)
	// Of all that the group is ever sent, only the first record stays unacked.
	m := c.Join(billing)
	m.Next()
	for range c.Stats(billing).Backlog - 1 {
		m.Next().Ack()
	}
	m.Leave()

	stats := c.Stats(jobs)
	p := progress{sent: int(stats.Published), acked: int(stats.Published - stats.Backlog)}
	for {
		c.Put(jobs, bt.Records(p.sent, 20, 0, 1000)...)
		p.sent += 20
		fmt.Println(p.sent, p.acked)
		m := c.Join(jobs)
		for range 12 {
			m.Expect(fmt.Sprint(p.acked))
			p.acked++
		}
		m.Leave()
		fmt.Println(p.sent, p.acked)
	}
}

func TestKill(t *testing.T) {
	dir := t.TempDir()
	const rounds = 4
	for round := range rounds {
		child := exec.CommandContext(t.Context(), os.Args[0])
		child.Env, child.Stderr = append(os.Environ(), childEnv+"="+dir), os.Stderr
		_, err := child.StdinPipe()
		bt.Must(t, err)
		out, err := child.StdoutPipe()
		bt.Must(t, err)
		bt.Must(t, child.Start())
		var p progress
		lines, killAt := 0, 1+round*23
		for scanner := bufio.NewScanner(out); scanner.Scan(); {
			_, err := fmt.Sscan(scanner.Text(), &p.sent, &p.acked)
			bt.Must(t, err)
			if lines++; lines == killAt {
				_, err := bt.Dial(t.Context(), "file://"+dir)
				mustFail(t, err, driver.ErrInUse, "another process")
				bt.Must(t, child.Process.Kill())
			}
		}
		if err := child.Wait(); lines < killAt {
			t.Fatalf("the child ended by itself: %v", err)
		}

		c := bt.Open(t, "file://"+dir)
		first, end, err := span(t, c, jobs)
		bt.Must(t, err)
		if first < p.acked || first > p.acked+12 || end < p.sent {
			t.Fatalf("the store holds %d up to %d, after %+v", first, end, p)
		}
		if got := c.Waiting(billing); got != "0" {
			t.Fatalf("the group has %q unacked", got)
		}
		bt.Must(t, c.Shut())
	}
	m := bt.Open(t, "file://"+dir).Join(delayed)
	for range rounds {
		if d := m.Next(); d.Attempts != 3 || time.Now().UnixMilli() < d.Due {
			t.Fatalf("got %+v", d.Record)
		}
	}
}
