package driver

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Scheme is a kind of URL, and the way to open it.
type Scheme struct {
	// Options are the URL options that it has beyond the common ones.
	Options []string
	// Port is the default port. It is 0 for a backend that has no network.
	Port int
	// TLS says that the scheme implies tls=true.
	TLS bool
	// Open connects and authenticates, once. A failure leaves nothing behind.
	// ctx bounds only the call.
	Open func(ctx context.Context, cfg *Config) (Driver, error)
}

var registry struct {
	sync.Mutex
	schemes map[string]Scheme
}

// Register makes a scheme known. Drivers call it from init. It panics if the
// name is taken.
func Register(name string, s Scheme) {
	registry.Lock()
	defer registry.Unlock()
	if _, taken := registry.schemes[name]; taken {
		panic("ferry: scheme " + name + " is registered twice")
	}
	if registry.schemes == nil {
		registry.schemes = map[string]Scheme{}
	}
	registry.schemes[name] = s
}

// packages says which import a program has left out.
var packages = map[string]string{
	"mem": "builtin/mem", "file": "builtin/file", "ferry": "builtin/remote", "kafka": "kafka",
	"amqp": "rabbitmq", "amqps": "rabbitmq", "rocketmq": "rocketmq", "activemq": "activemq",
}

func lookupScheme(name string) (Scheme, error) {
	registry.Lock()
	defer registry.Unlock()
	if s, ok := registry.schemes[name]; ok {
		return s, nil
	}
	if pkg, ok := packages[name]; ok {
		return Scheme{}, fmt.Errorf(`%w URL: scheme %q needs import _ "github.com/ferry/ferry/drivers/%s"`, ErrInvalid, name, pkg)
	}
	known := slices.AppendSeq(slices.Collect(maps.Keys(packages)), maps.Keys(registry.schemes))
	slices.Sort(known)
	return Scheme{}, fmt.Errorf("%w URL: unknown scheme %q; use one of %s", ErrInvalid, name, strings.Join(slices.Compact(known), ", "))
}
