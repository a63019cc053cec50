package brokers

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
)

// Container labels.
const (
	labelBroker = "ferry.broker"
	labelPID    = "ferry.pid"   // the owning process, so that orphans can be found without Ryuk
	labelURL    = "ferry.url"   // only on brokers that Up started
	labelCerts  = "ferry.certs" // likewise
)

func (b *Broker) createContainer(ctx context.Context) error {
	files, err := b.configFiles()
	if err != nil {
		return err
	}
	labels := map[string]string{labelBroker: b.Name}
	if b.opts.kept {
		labels[labelURL], labels[labelCerts] = b.URL, b.Certs.dir
	} else {
		labels[labelPID] = strconv.Itoa(os.Getpid())
	}
	var exposed []string
	bindings := make(network.PortMap)
	for _, p := range b.ports {
		if p.container == 0 {
			continue
		}
		port := strconv.Itoa(p.container) + "/tcp"
		exposed = append(exposed, port)
		bindings[network.MustParsePort(port)] = []network.PortBinding{{
			HostIP:   netip.AddrFrom4([4]byte{127, 0, 0, 1}),
			HostPort: strconv.Itoa(p.host),
		}}
	}

	// A container can come back along with an error, and Close must remove it.
	b.container, err = testcontainers.GenericContainer(ctx, testcontainers.GenericContainerRequest{
		ContainerRequest: testcontainers.ContainerRequest{
			Image:        b.Image,
			Entrypoint:   []string{"bash", configDir + "/start.sh"},
			Files:        files,
			Labels:       labels,
			ExposedPorts: exposed,
			ConfigModifier: func(c *container.Config) {
				c.User = b.spec.user
				c.StopSignal = "SIGKILL"
			},
			HostConfigModifier: func(c *container.HostConfig) { c.PortBindings = bindings },
		},
	})
	return err
}

// boot starts the stopped container and waits for a new ready line in its log.
// An open port would prove nothing, since Docker accepts on the broker's behalf.
func (b *Broker) boot(ctx context.Context) error {
	docker, err := testcontainers.NewDockerClientWithOpts(ctx)
	if err != nil {
		return err
	}
	defer docker.Close()
	if err := b.container.Start(ctx); err != nil {
		return err
	}
	state, err := b.container.State(ctx)
	if err != nil {
		return err
	}
	stream, err := docker.ContainerLogs(ctx, b.container.GetContainerID(), client.ContainerLogsOptions{
		ShowStdout: true, ShowStderr: true, Follow: true, Since: state.StartedAt,
		Tail: "1000", // Without it, Docker takes seconds to scan a long log, and the broker seems ready late.
	})
	if err != nil {
		return err
	}
	defer stream.Close()
	lines, ready := bufio.NewReader(stream), false
	for !ready && err == nil {
		var line string // It starts with the stream's framing, which does no harm.
		line, err = lines.ReadString('\n')
		ready = b.spec.ready.MatchString(line)
	}
	if !ready {
		logs, err := b.Logs(context.WithoutCancel(ctx))
		return fmt.Errorf("not ready: %w\n%s", cmp.Or(ctx.Err(), err, errors.New("it exited")), tail(logs))
	}
	if b.spec.settle != nil {
		return b.spec.settle(ctx, b)
	}
	return nil
}

func tail(logs string) string {
	lines := strings.Split(strings.TrimSpace(logs), "\n")
	return strings.Join(lines[max(0, len(lines)-60):], "\n")
}

// Logs returns all that the broker has printed, across restarts.
func (b *Broker) Logs(ctx context.Context) (string, error) {
	r, err := b.container.Logs(ctx)
	if err != nil {
		return "", fmt.Errorf("brokers: logs of %s: %w", b.Name, err)
	}
	defer r.Close()
	logs, err := io.ReadAll(r)
	if err != nil {
		return "", fmt.Errorf("brokers: logs of %s: %w", b.Name, err)
	}
	return string(logs), nil
}

// Exec runs a command in the container and returns its standard output.
// A non-zero exit status is an error, which holds all that the command printed.
func (b *Broker) Exec(ctx context.Context, command ...string) (string, error) {
	status, r, err := b.container.Exec(ctx, command)
	if err != nil {
		return "", fmt.Errorf("brokers: exec %q: %w", command, err)
	}
	var stdout, stderr bytes.Buffer
	if _, err := stdcopy.StdCopy(&stdout, &stderr, r); err != nil {
		return "", fmt.Errorf("brokers: exec %q: %w", command, err)
	}
	if status != 0 {
		return stdout.String(), fmt.Errorf("brokers: exec %q: exit status %d\n%s%s", command, status, &stdout, &stderr)
	}
	return stdout.String(), nil
}
