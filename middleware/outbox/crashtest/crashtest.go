// Package crashtest kills a process at each step of a money transfer, and checks
// that the balances come out exact. The process is the test binary itself, which
// runs an outbox and an inbox on the database under test and on file://.
package crashtest

import (
	"bufio"
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/ferry/ferry/middleware/outbox"
)

const jobVariable = "FERRY_CRASHTEST_JOB"

// Open opens the database that dsn names.
type Open func(dsn string) (*sql.DB, outbox.Database[*sql.Tx], error)

// A job is what one process does. It stops for good at a step of the fatal transfer.
type job struct {
	DSN, Folder string
	First, Last int
	StopAt      step
}

type step string

const (
	beforeCommit step = "before commit"
	afterCommit  step = "after commit"
	beforeDelete step = "after publish and before delete"
	insideInbox  step = "inside the inbox handler"
	beforeAck    step = "after the inbox commit and before the ack"
)

// Transfer n moves 2^n, so that a balance tells which transfers happened.
const (
	opening              = 1000
	fatalTransfer, final = 3, 5
)

// Main must be called first in TestMain. In a process that [Run] started, it does
// that process's work and exits.
func Main(open Open) {
	text := os.Getenv(jobVariable)
	if text == "" {
		return
	}
	var j job
	err := json.Unmarshal([]byte(text), &j)
	if err == nil {
		err = runBank(context.Background(), j, open)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Run runs a subtest for each step. newDSN names an empty database.
func Run(t *testing.T, open Open, newDSN func(*testing.T) string) {
	for _, c := range []struct {
		step step
		// What the fatal transfer has done at the kill, and whether a copy of it must follow.
		debited, credited, repeated bool
	}{
		{step: beforeCommit},
		{step: afterCommit, debited: true},
		{step: beforeDelete, debited: true, credited: true, repeated: true},
		{step: insideInbox, debited: true},
		{step: beforeAck, debited: true, credited: true, repeated: true},
	} {
		t.Run(string(c.step), func(t *testing.T) {
			t.Parallel()
			dsn, folder := newDSN(t), t.TempDir()
			db, _, err := open(dsn)
			if err != nil {
				t.Fatal(err)
			}
			defer db.Close()
			for _, statement := range bankSchema {
				if _, err := db.ExecContext(t.Context(), statement); err != nil {
					t.Fatal(err)
				}
			}
			const earlier, fatal, later = 2 + 4, 1 << fatalTransfer, 16 + 32
			amount := map[bool]int{true: fatal}

			runUntil(t, job{DSN: dsn, Folder: folder, First: 1, Last: fatalTransfer, StopAt: c.step}, string(c.step))
			checkBalances(t, db, map[string]int{"payer": opening - earlier - amount[c.debited], "payee": earlier + amount[c.credited]})

			said := runUntil(t, job{DSN: dsn, Folder: folder, First: fatalTransfer + 1, Last: final}, finished)
			moved := earlier + amount[c.debited] + later
			checkBalances(t, db, map[string]int{"payer": opening - moved, "payee": moved, "receipts": moved})
			if c.repeated && !said[duplicate(fatalTransfer)] {
				t.Errorf("no copy of the transfer reached the inbox, so the kill missed its step: %v", said)
			}
		})
	}
}

// runUntil kills a process once it prints the given line, and returns its lines.
func runUntil(t *testing.T, j job, line string) (said map[string]bool) {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	self, err := os.Executable()
	must(err)
	text, err := json.Marshal(j)
	must(err)
	ctx, kill := context.WithTimeout(t.Context(), 2*time.Minute)
	defer kill()
	var log bytes.Buffer
	// Selecting no test keeps a binary that forgot Main from starting itself without end.
	cmd := exec.CommandContext(ctx, self, "-test.run=^$")
	cmd.Env, cmd.Stderr = append(os.Environ(), jobVariable+"="+string(text)), &log
	_, err = cmd.StdinPipe()
	must(err)
	out, err := cmd.StdoutPipe()
	must(err)
	must(cmd.Start())

	said = map[string]bool{}
	for lines := bufio.NewScanner(out); !said[line] && lines.Scan(); {
		said[lines.Text()] = true
	}
	kill()
	if err := cmd.Wait(); !said[line] || bytes.Contains(log.Bytes(), []byte("DATA RACE")) {
		t.Fatalf("the process was to say %q, and said %v: %v\n%s", line, said, err, &log)
	}
	return said
}

func checkBalances(t *testing.T, db *sql.DB, want map[string]int) {
	t.Helper()
	for name, balance := range want {
		var got int
		if err := db.QueryRowContext(t.Context(), `SELECT balance FROM accounts WHERE name = $1`, name).Scan(&got); err != nil || got != balance {
			t.Fatalf("%s has %d, want %d (%v)", name, got, balance, err)
		}
	}
}
