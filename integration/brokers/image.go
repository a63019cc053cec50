package brokers

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/testcontainers/testcontainers-go"
)

// findImage returns the image that the environment selects for a broker.
func findImage(ctx context.Context, name, official string) (string, error) {
	if image := os.Getenv("FERRY_IMAGE_" + strings.ToUpper(name)); image != "" {
		return image, nil
	}
	switch set := os.Getenv("FERRY_IMAGES"); set {
	case "", "official":
		return official, nil
	case "standin":
		image := "ferry-standin/" + name
		return image, requireLocal(ctx, image)
	default:
		return "", fmt.Errorf("FERRY_IMAGES is %q, want official or standin", set)
	}
}

// requireLocal keeps a missing stand-in from being pulled from whoever owns its name in a registry.
func requireLocal(ctx context.Context, image string) error {
	docker, err := testcontainers.NewDockerClientWithOpts(ctx)
	if err != nil {
		return err
	}
	defer docker.Close()
	if _, err := docker.ImageInspect(ctx, image); err != nil {
		return fmt.Errorf(`%w ("make -C integration images" builds it)`, err)
	}
	return nil
}
