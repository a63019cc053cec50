package config

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/ferry/ferry/core"
)

func at(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", node.Line, fmt.Sprintf(format, args...))
}

type source struct {
	core.Source
	line int
}

func (s *source) UnmarshalYAML(node *yaml.Node) (err error) {
	s.line = node.Line
	if s.Source, err = core.ParseSource(node.Value); err != nil {
		return at(node, "%s", strings.TrimPrefix(err.Error(), core.ErrInvalid.Error()+": "))
	}
	return nil
}

type count int

func (c *count) UnmarshalYAML(node *yaml.Node) error {
	n, err := strconv.Atoi(node.Value)
	if err != nil || n < 1 {
		return at(node, "expected a whole number from 1 up")
	}
	*c = count(n)
	return nil
}

type attempts count

func (a *attempts) UnmarshalYAML(node *yaml.Node) error {
	if strings.EqualFold(node.Value, "forever") {
		*a = core.Forever
	} else if (*count)(a).UnmarshalYAML(node) != nil {
		return at(node, `expected a whole number from 1 up, or "forever"`)
	}
	return nil
}

type duration time.Duration

func (d *duration) UnmarshalYAML(node *yaml.Node) error {
	parsed, err := time.ParseDuration(node.Value)
	if err != nil || parsed <= 0 {
		return at(node, "expected a duration with its unit, such as 500ms, 30s or 2h")
	}
	*d = duration(parsed)
	return nil
}
