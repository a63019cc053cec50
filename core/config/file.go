package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/ferry/ferry/core"
)

const maxFileSize = 1 << 20

type file struct {
	URL      *secret           `yaml:"url"`
	User     *secret           `yaml:"user"`
	Password *secret           `yaml:"password"`
	Token    *secret           `yaml:"token"`
	Options  map[string]string `yaml:"options"`
	TLS      *tlsFiles         `yaml:"tls"`
	Declare  []source          `yaml:"declare"`
	Routes   map[source]route  `yaml:"routes"`
}

type tlsFiles struct {
	CA         string `yaml:"ca"`
	Cert       string `yaml:"cert"`
	Key        string `yaml:"key"`
	ServerName string `yaml:"server_name"`
}

type route struct {
	Concurrency count    `yaml:"concurrency"`
	Prefetch    count    `yaml:"prefetch"`
	Backoff     *backoff `yaml:"backoff"`
	Priorities  bool     `yaml:"priorities"`
}

type backoff struct {
	Attempts attempts `yaml:"attempts"`
	Initial  duration `yaml:"initial"`
	Max      duration `yaml:"max"`
}

func (r route) options() (opts []core.SubscribeOption) {
	if r.Concurrency != 0 {
		opts = append(opts, core.Concurrency(int(r.Concurrency)))
	}
	if r.Prefetch != 0 {
		opts = append(opts, core.Prefetch(int(r.Prefetch)))
	}
	if b := r.Backoff; b != nil {
		opts = append(opts, core.Redelivery(core.Backoff{Attempts: int(b.Attempts), Initial: time.Duration(b.Initial), Max: time.Duration(b.Max)}))
	}
	return opts
}

func parse(r io.Reader) (f file, err error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileSize+1))
	if err != nil {
		return f, err
	}
	if len(data) > maxFileSize {
		return f, errors.New("the file is larger than 1 MiB")
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err := decoder.Decode(&f); err != nil && !errors.Is(err, io.EOF) {
		return f, reword(err)
	}
	for {
		var more yaml.Node
		if err := decoder.Decode(&more); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return f, reword(err)
		} else if more.Content[0].Tag != "!!null" {
			return f, at(&more, "a second document; the file holds one")
		}
	}
	if f.TLS == nil && hasKey(data, "tls") {
		// With all of its lines commented out, it must not turn TLS off.
		f.TLS = &tlsFiles{}
	}
	return f, f.check()
}

func hasKey(data []byte, key string) bool {
	var top map[string]yaml.Node
	_ = yaml.Unmarshal(data, &top) // It has just been decoded.
	_, found := top[key]
	return found
}

func (f *file) check() error {
	if f.URL == nil {
		return errors.New(`it needs a "url", such as mem:// or {env: FERRY_URL}`)
	}
	for name, value := range f.Options {
		// A template that left the namespace out must not lead to the default one.
		if value == "" {
			return fmt.Errorf("option %q has no value; give it one, or remove it", name)
		}
	}
	for s, r := range f.Routes {
		if _, isQueue := s.Source.(core.Queue); r.Priorities && !isQueue {
			return fmt.Errorf("line %d: only a queue has priorities", s.line)
		}
		if b := r.Backoff; b != nil && b.Max > 0 && b.Initial > b.Max {
			return fmt.Errorf("line %d: the backoff's initial is more than its max", s.line)
		}
	}
	return nil
}

var (
	unknownField = regexp.MustCompile(`field (.*) not found in type \S+`)
	// The library quotes the value, which may be a misplaced secret.
	wrongShape = regexp.MustCompile(`(?s)cannot unmarshal .* into (\S+)$`)
	aliasName  = regexp.MustCompile(`unknown anchor '.*' referenced`)
)

// reword puts the library's errors in terms of the file, not of Go's types.
func reword(err error) error {
	problems := []string{strings.TrimPrefix(err.Error(), "yaml: ")}
	if typeErr, ok := errors.AsType[*yaml.TypeError](err); ok {
		problems = typeErr.Errors
	}
	for i, problem := range problems {
		if m := unknownField.FindStringSubmatch(problem); m != nil {
			problem = strings.Replace(problem, m[0], fmt.Sprintf("unknown key %q", m[1]), 1)
		} else if m := wrongShape.FindStringSubmatch(problem); m != nil {
			problem = strings.Replace(problem, m[0], "expected "+shapeOf(m[1]), 1)
		}
		problems[i] = aliasName.ReplaceAllString(problem, "a value that starts with * needs quotes")
	}
	return errors.New(strings.Join(problems, "; "))
}

func shapeOf(goType string) string {
	switch {
	case goType == "bool":
		return "true or false"
	case goType == "string":
		return "text"
	case strings.HasPrefix(goType, "[]"):
		return "a list"
	}
	return "keys with values"
}
