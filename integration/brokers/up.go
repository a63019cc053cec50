package brokers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
)

// Up returns the URL of a broker that outlives this process, starting it unless
// it already runs. The process must have TESTCONTAINERS_RYUK_DISABLED=true.
func Up(ctx context.Context, name string) (string, error) {
	docker, kept, err := listKept(ctx, name)
	if err != nil {
		return "", err
	}
	defer docker.Close()
	for _, c := range kept {
		if c.State == container.StateRunning {
			return c.Labels[labelURL], nil
		}
		if err := removeKept(ctx, docker, c); err != nil {
			return "", err
		}
	}
	b, err := Start(ctx, name, WithoutProxy(), WithFullJIT(), WithStandardPort(), func(o *options) { o.kept = true })
	if err != nil {
		return "", err
	}
	return b.URL, nil
}

// Down removes what [Up] started, data included. It leaves the brokers of running tests alone.
func Down(ctx context.Context, name string) error {
	docker, kept, err := listKept(ctx, name)
	if err != nil {
		return err
	}
	defer docker.Close()
	for _, c := range kept {
		err = errors.Join(err, removeKept(ctx, docker, c))
	}
	return err
}

func listKept(ctx context.Context, name string) (*testcontainers.DockerClient, []container.Summary, error) {
	if _, err := lookup(name); err != nil {
		return nil, nil, err
	}
	docker, err := testcontainers.NewDockerClientWithOpts(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("brokers: %w", err)
	}
	list, err := docker.ContainerList(ctx, client.ContainerListOptions{
		All:     true,
		Filters: make(client.Filters).Add("label", labelBroker+"="+name, labelURL),
	})
	if err != nil {
		docker.Close()
		return nil, nil, fmt.Errorf("brokers: %w", err)
	}
	return docker, list.Items, nil
}

func removeKept(ctx context.Context, docker *testcontainers.DockerClient, c container.Summary) error {
	if _, err := docker.ContainerRemove(ctx, c.ID, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true}); err != nil {
		return fmt.Errorf("brokers: %w", err)
	}
	if dir := c.Labels[labelCerts]; strings.HasPrefix(filepath.Base(dir), certsDirPrefix) {
		return os.RemoveAll(dir)
	}
	return nil
}
