package activemq

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry/core/driver"
)

func source(kind driver.Kind, name, group string) driver.Source {
	return driver.Source{Destination: driver.Destination{Kind: kind, Name: name}, Group: group}
}

func objectNames(namespace string, src driver.Source) (all []string) {
	c := &client{names: newNames(namespace)}
	for _, o := range c.Objects(src, driver.Spec{Shards: 2, Shared: true}) {
		all = append(all, o.Kind+"://"+o.Name)
	}
	return all
}

// Stored messages depend on these names.
func TestNamesAreFixed(t *testing.T) {
	for src, want := range map[driver.Source][]string{
		{}: {"queue://ferry.catalog.e30e040dd5ca"},
		source(driver.Queue, "jobs", ""): {
			"queue://jobs", "queue://ferry.shard.jobs.15b0daf49283.0", "queue://ferry.shard.jobs.15b0daf49283.1",
			"topic://ferry.members.jobs.4f9bf73c33f3",
		},
		source(driver.Topic, "eu.orders", ""): {
			"topic://VirtualTopic.eu.orders",
			"topic://VirtualTopic.ferry.shard.eu.orders.66a1e6dc86ec.0",
			"topic://VirtualTopic.ferry.shard.eu.orders.66a1e6dc86ec.1",
		},
		source(driver.Topic, "t", "a.b"): {
			"queue://Consumer.ferry~group~a~b~e4b98c1c5af2.VirtualTopic.t",
			"queue://Consumer.ferry~group~a~b~e4b98c1c5af2.VirtualTopic.ferry.shard.t.5e99554d0e3c.0",
			"queue://Consumer.ferry~group~a~b~e4b98c1c5af2.VirtualTopic.ferry.shard.t.5e99554d0e3c.1",
			"topic://ferry.members.t.a.b.879d5b8249a2",
		},
	} {
		if got := objectNames("", src); !slices.Equal(got, want) {
			t.Errorf("%+v: got %q, want %q", src, got, want)
		}
	}
}

func TestDistinctSourcesHaveDistinctPlainNames(t *testing.T) {
	words := []string{
		"a", "A", "a.b", "a..b", "a.", ".", "a.0", "a-b", "a_b", "b.VirtualTopic.a", "VirtualTopic.a",
		"Consumer.a.VirtualTopic.a", "ActiveMQ.DLQ", strings.Repeat("x", driver.MaxName),
	}
	owners := map[string]string{}
	for _, namespace := range []string{"", "a", "a.b"} {
		sources := []driver.Source{{}, source(driver.Queue, "ferry:dead:attached-queue:a>*,?"+strings.Repeat("x", 300), "")}
		for _, name := range words {
			sources = append(sources, source(driver.Queue, name, ""), source(driver.Topic, name, ""))
			for _, group := range words {
				sources = append(sources, source(driver.Topic, name, group))
			}
		}
		for _, src := range sources {
			owner := fmt.Sprintf("%+v in %q", src, namespace)
			for _, address := range objectNames(namespace, src) {
				if other, taken := owners[address]; taken {
					t.Errorf("%s and %s share %s", owner, other, address)
				}
				owners[address] = owner
				_, name, _ := strings.Cut(address, "://")
				copied := strings.HasPrefix(name, consumerPrefix) && strings.HasPrefix(address, queueScheme)
				if !isSingle(name) || !hasNoEmptyWord(name) || copied && src.Group == "" {
					t.Errorf("%s has the name %s", owner, address)
				}
			}
		}
	}
}
