// Package config reads ferry.yaml: the broker's URL, credentials and TLS files,
// the sources to declare, and the settings of each route.
package config

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/core"
)

// Config is a ferry.yaml that has been read and checked.
type Config struct {
	path string
	file file
}

// Load reads a file. Paths in it are relative to its folder. Secrets are not
// read until they are needed.
func Load(path string) (*Config, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("ferry: %w", err)
	}
	defer f.Close()
	c := &Config{path: path}
	if c.file, err = parse(f); err != nil {
		return nil, c.invalid(err)
	}
	return c, nil
}

func (c *Config) invalid(err error) error {
	return fmt.Errorf("%w: %s: %w", core.ErrInvalid, c.path, err)
}

func (c *Config) locate(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(c.path), path)
}

// Open opens the bus and declares the sources under "declare". The program must
// import the backend that the URL names.
func (c *Config) Open(ctx context.Context, opts ...core.Option) (*core.Bus, error) {
	address, own, err := c.Connection()
	if err != nil {
		return nil, err
	}
	bus, err := core.Open(ctx, address, append(own, opts...)...)
	if err != nil {
		return nil, err
	}
	if err := bus.Declare(ctx, c.declared()...); err != nil {
		return nil, errors.Join(err, bus.Close(ctx))
	}
	return bus, nil
}

// Connection returns the arguments for [core.Open]. The URL may hold a secret.
func (c *Config) Connection() (address string, opts []core.Option, err error) {
	f := &c.file
	address, urlErr := f.URL.read(c.locate)
	user, userErr := f.User.read(c.locate)
	password, passwordErr := f.Password.read(c.locate)
	_, tokenErr := f.Token.read(c.locate)
	if err := errors.Join(urlErr, userErr, passwordErr, tokenErr); err != nil {
		return "", nil, c.invalid(err)
	}
	opts = []core.Option{core.WithCredentials(user, password)}
	if f.Token != nil {
		// Reading it each time picks up a token that was rotated.
		opts = append(opts, core.WithToken(func(context.Context) (string, error) { return f.Token.read(c.locate) }))
	}

	query := url.Values{}
	for name, value := range f.Options {
		query.Add(name, value)
	}
	if t := f.TLS; t != nil {
		query.Add("tls", "true")
		for name, value := range map[string]string{
			"tls_ca": c.locate(t.CA), "tls_cert": c.locate(t.Cert), "tls_key": c.locate(t.Key), "tls_server_name": t.ServerName,
		} {
			if value != "" {
				query.Add(name, value)
			}
		}
	}
	switch {
	case len(query) == 0:
		return address, opts, nil
	case strings.Contains(address, "?"):
		return address + "&" + query.Encode(), opts, nil
	}
	return address + "?" + query.Encode(), opts, nil
}

func (c *Config) declared() []core.Source {
	sources := make([]core.Source, len(c.file.Declare))
	for i, s := range c.file.Declare {
		sources[i] = c.withPriorities(s.Source)
	}
	return sources
}

func (c *Config) withPriorities(from core.Source) core.Source {
	if q, ok := from.(core.Queue); ok && c.routeOf(from).Priorities {
		return q.WithPriorities()
	}
	return from
}

// Sources returns all that the file names, under "declare" or "routes", by name.
func (c *Config) Sources() []core.Source {
	sources := c.declared()
	for s := range c.file.Routes {
		sources = append(sources, c.withPriorities(s.Source))
	}
	slices.SortFunc(sources, func(a, b core.Source) int { return strings.Compare(core.NameOf(a), core.NameOf(b)) })
	return slices.Compact(sources)
}

func (c *Config) routeOf(from core.Source) route {
	name := core.NameOf(from)
	for s, r := range c.file.Routes {
		if core.NameOf(s.Source) == name {
			return r
		}
	}
	return route{}
}

// Subscriber returns s with the file's routes applied, for [core.NewRouter].
// A setting in the file wins over the same option in code.
func (c *Config) Subscriber(s core.Subscriber) core.Subscriber { return configured{c, s} }

type configured struct {
	config *Config
	next   core.Subscriber
}

func (s configured) Subscribe(ctx context.Context, from core.Source, opts ...core.SubscribeOption) (*core.Subscription, error) {
	return s.next.Subscribe(ctx, s.config.withPriorities(from), slices.Concat(opts, s.config.routeOf(from).options())...)
}
