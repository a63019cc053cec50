package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/ferry/ferry/benchmarks/internal/report"
)

// pipeVariations run the command line on a store, which admits one process at a time.
func pipeVariations() []variation {
	none := func(*session) client { return client{} }
	return []variation{
		{"`ferry pub` from a pipe", piping(func(pub, _ report.Round) report.Round { return pub }), shape{}, none},
		{"`ferry sub` into a pipe", piping(func(_, sub report.Round) report.Round { return sub }), shape{}, none},
	}
}

// piping feeds JSON Lines to `ferry pub`, and reads them back from `ferry sub`.
// Each is timed from its start to its exit. Their allocations cannot be seen.
func piping(pick func(pub, sub report.Round) report.Round) workload {
	return workload{alone: true, round: func(e *entrant, d time.Duration) report.Round {
		e.connect()
		s, store := e.session, onDisk(e.session)
		program := ferryProgram(s)
		command := func(args ...string) *exec.Cmd {
			cmd := exec.CommandContext(s.ctx, program, append(args, "queue:"+s.name, "--url", store)...)
			cmd.Stderr = new(bytes.Buffer)
			return cmd
		}
		wait := func(cmd *exec.Cmd) {
			if err := cmd.Wait(); err != nil {
				check(fmt.Errorf("ferry %s: %w: %s", cmd.Args[1], err, cmd.Stderr))
			}
		}

		m, pub := s.startMeter(), command("pub")
		input := must(pub.StdinPipe())
		check(pub.Start())
		lines, fields := bufio.NewWriterSize(input, 1<<16), must(json.Marshal(newHeaders()))
		for err := error(nil); err == nil && (s.sent.count() == 0 || time.Since(m.began) < d); {
			_, err = fmt.Fprintf(lines, `{"headers":%s,"body":"%0*d"}`+"\n", fields, bodySize, s.sent.take(1))
		}
		_, _ = lines.Flush(), input.Close() // If pub has gone, it says why.
		wait(pub)
		published := m.stop(sender{}, 0)

		m, sub := s.startMeter(), command("sub", "--consume", "--json", "--idle", patience.String(), "--count", strconv.Itoa(s.sent.count()))
		var output bytes.Buffer
		sub.Stdout, m.sent = &output, 0
		check(sub.Start())
		wait(sub)
		consumed := m.stop(sender{}, 0)

		for text := range bytes.Lines(output.Bytes()) {
			var line struct{ Body string }
			check(json.Unmarshal(text, &line))
			s.arrived.add(newBody(must(strconv.Atoi(line.Body))))
		}
		s.awaitAll()
		published.Allocs, consumed.Allocs = 0, 0
		return pick(published, consumed)
	}}
}

// ferryProgram builds the command line. After the first time, that only checks that it is current.
func ferryProgram(s *session) string {
	program := filepath.Join(must(filepath.Abs("..")), "bin", "ferry")
	if output, err := exec.CommandContext(s.ctx, "go", "build", "-C", "..", "-o", program, "./cmd/ferry").CombinedOutput(); err != nil {
		check(fmt.Errorf("building cmd/ferry, for which benchmarks/ must be the current folder: %w: %s", err, output))
	}
	return program
}
