package chaos

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ferry/ferry/integration/chaos/workload"
)

// leaveTimeout is far beyond the deadline that a worker gives its bus to close.
const leaveTimeout = time.Minute

// A process is a child whose exit fails the run, unless the run asked for it.
type process struct {
	cmd    *exec.Cmd
	name   string
	input  io.WriteCloser
	killed atomic.Bool
	asked  atomic.Bool
	exited chan struct{}
}

// spawn starts a child that writes to the run's log. If it cannot, the run fails, and the child counts as exited.
func (r *run) spawn(name string, command ...string) *process {
	p := &process{cmd: exec.CommandContext(r.children, command[0], command[1:]...), name: name, exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = r.logFile, r.logFile
	var err error
	if p.input, err = p.cmd.StdinPipe(); err == nil {
		err = p.cmd.Start()
	}
	r.reapers.Go(func() {
		defer close(p.exited)
		if err == nil {
			err = p.cmd.Wait()
		}
		if !p.killed.Load() && (err != nil || !p.asked.Load()) {
			r.fail(fmt.Errorf("%s ended: %v", name, p.cmd.ProcessState))
		}
	})
	return p
}

// startWorker starts a worker with a fresh number, which decides its keys by place.
func (r *run) startWorker(place, rate int, consume bool) *process {
	number := int(r.workers.Add(1))*workload.Publishers + place
	p := r.spawn(fmt.Sprint("process ", number), r.Worker...)
	r.log.Info("starting", "process", number, "rate", rate, "consume", consume)
	p.tell(workload.Config{URL: r.url, Folder: r.folder, Seed: r.Seed, Number: uint16(number), Rate: rate, Consume: consume})
	return p
}

// The methods below drop errors that mean the child is gone, which spawn reports.

func (p *process) tell(value any) { _ = json.NewEncoder(p.input).Encode(value) }

func (p *process) signal(s os.Signal) {
	if p.cmd.Process != nil {
		_ = p.cmd.Process.Signal(s)
	}
}

// end sends a fatal signal, and waits.
func (p *process) end(s os.Signal) {
	p.killed.Store(true)
	p.signal(s)
	<-p.exited
}

// leave has a worker close its bus. One that hangs dumps its goroutines into the log, and fails the run.
func (p *process) leave() {
	p.asked.Store(true)
	p.input.Close()
	defer time.AfterFunc(leaveTimeout, func() { p.signal(syscall.SIGQUIT) }).Stop()
	<-p.exited
}
