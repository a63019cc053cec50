package config

import (
	"fmt"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A secret is written in place, or as {env: NAME} or {file: PATH}.
type secret struct {
	from, text string
	line       int
}

func (s *secret) UnmarshalYAML(node *yaml.Node) error {
	s.line = node.Line
	if node.Kind == yaml.ScalarNode {
		s.text = node.Value
		return nil
	}
	if node.Kind == yaml.MappingNode && len(node.Content) == 2 {
		s.from, s.text = node.Content[0].Value, node.Content[1].Value
	}
	if s.from != "env" && s.from != "file" || s.text == "" {
		return at(node, "expected text, {env: NAME} or {file: PATH}")
	}
	return nil
}

func (s *secret) read(locate func(path string) string) (string, error) {
	if s == nil {
		return "", nil
	}
	switch s.from {
	case "env":
		if value := os.Getenv(s.text); value != "" {
			return value, nil
		}
		return "", fmt.Errorf("line %d: the environment variable %q is not set", s.line, s.text)
	case "file":
		data, err := os.ReadFile(locate(s.text))
		if err != nil {
			return "", fmt.Errorf("line %d: %w", s.line, err)
		}
		// Editors and echo add these. Spaces may be part of the secret.
		if value := strings.Trim(string(data), "\ufeff\r\n"); value != "" {
			return value, nil
		}
		return "", fmt.Errorf("line %d: the file %q is empty", s.line, s.text)
	}
	return s.text, nil
}
