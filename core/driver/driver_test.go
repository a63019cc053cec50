package driver

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func init() {
	Register("net", Scheme{Port: 9092, Options: []string{"token"}})
	Register("local", Scheme{})
}

func TestMurmur2MatchesJava(t *testing.T) {
	// The vectors of Kafka's own test of Utils.murmur2.
	for key, want := range map[string]int32{"21": -973932308, "foobar": -790332482, "a-little-bit-long-string": -985981536, "abc": 479470107} {
		if got := int32(murmur2(key)); got != want {
			t.Errorf("murmur2(%q) = %d, want %d", key, got, want)
		}
	}
}

func TestNamingIsStable(t *testing.T) {
	plain, spaced := Naming{Max: 249}, Naming{Namespace: "prod", Max: 40, Dot: "%"}
	got := []string{
		plain.Own("topic", "orders.eu"),
		plain.Own("queue", "ferry:dead:topic:orders:billing"),
		spaced.Own("topic", "orders.eu"),
		spaced.Derive("queue", strings.Repeat("x", 100)),
	}
	want := []string{"orders.eu", "ferry.queue.dead.topic.orders.billing.353d37369f71", "ferry%prod%topic%orders%eu%16956c0b26af", "ferry%prod%queue%xxxxxxxxxxxb9d88ae94143"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNamingKeepsNamesApart(t *testing.T) {
	seen := map[string]string{}
	for _, namespace := range []string{"", "a", "a.b", "queue"} {
		for _, parts := range [][]string{{"a"}, {"a", "b"}, {"a.b"}, {"a_b"}, {"a..b"}, {"b"}, {"queue", "a"}, {"a", ""}} {
			name, input := Naming{Namespace: namespace, Max: 100}.Derive(parts...), fmt.Sprintf("%q %q", namespace, parts)
			if seen[name] != "" {
				t.Errorf("%s and %s are both %s", input, seen[name], name)
			}
			seen[name] = input
		}
	}
}

func TestParseURL(t *testing.T) {
	c, err := ParseURL(" NET://us%40er:p%2Fw@h1,localhost:1,[::1]:2/v%2Fhost?namespace=a.b&shards=8&topology=verify&tls=true\r\n")
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintln(c.Scheme, c.User, c.Password, c.Hosts, c.Path, c.Namespace, c.Shards, c.Verify, c.TLS.InsecureSkipVerify)
	if want := "net us@er p/w [h1:9092 localhost:1 [::1]:2] /v/host a.b 8 true false\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	for url, path := range map[string]string{"local://": "", "local://name": "name", "local:./bus": "./bus", "local:///a@b/c%20d": "/a@b/c d", "local:./a@b": "./a@b"} {
		if c, err := ParseURL(url); err != nil || c.Path != path {
			t.Errorf("%s: got %+v, %v", url, c, err)
		}
	}
}

func TestBadURLNamesTheFixAndNoSecret(t *testing.T) {
	for url, want := range map[string]string{
		"":                                 "must start with a scheme",
		"user:s3cret@host":                 "must start with a scheme",
		"kafka://h":                        "drivers/kafka",
		"nats://u:s3cret@h":                `unknown scheme "nats"; use one of`,
		"net:h":                            "net://host:port",
		"net://":                           "host 1",
		"net://a,,b":                       "host 2",
		"net://h:70000":                    "host 1",
		"net://user:s3cret":                "host 1",
		"net://u:s3/cret@h":                "%2F",
		"net://u:s3?cret@h":                "%3F",
		"net://u:s3%cret@h":                "%25",
		"net://h?token=s3&cret":            "%26",
		"net://h?shard=1":                  `unknown option "shard"; net:// has max_body`,
		"net://h?shards=1&shards=2":        "given 2 times",
		"net://h?shards=s3cret":            "shards must be a whole number",
		"net://h?namespace=a/b":            "namespace must be",
		"net://h?tls_ca=s3cret":            "no such file",
		"net://h?tls_key=s3cret":           "together",
		"net://h?tls=false&tls_ca=ca.pem":  "asks for TLS",
		"local://?tls=true":                `unknown option "tls"`,
		"local://?publish_timeout=forever": "must be a duration",
	} {
		_, err := ParseURL(url)
		if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "cret") {
			t.Errorf("%s: got %v, want %q", url, err, want)
		}
	}
}

func FuzzParseURLHidesThePassword(f *testing.F) {
	for _, middle := range []string{"", "/", "?", "#", "@", ":", ",", "%", "@h?", "@h/?a&"} {
		f.Add(middle)
	}
	f.Fuzz(func(t *testing.T, middle string) {
		if _, err := ParseURL("net://user:QQ" + middle + "ZZ@host"); err != nil && (strings.Contains(err.Error(), "QQ") || strings.Contains(err.Error(), "ZZ")) {
			t.Error(err)
		}
	})
}

func FuzzWire(f *testing.F) {
	f.Add("id", "name", "value", int64(1))
	f.Add("\xff", "", "\x00\xfe", int64(-1))
	f.Add("", "ferry-packed", "gICAgICAgICAAQ==", int64(0))
	wire := Wire{Holds: func(name, value string) bool { return name != "" && utf8.ValidString(name+value) }}
	f.Fuzz(func(t *testing.T, text, name, value string, number int64) {
		new(Record).Absorb(name, value)
		if strings.HasPrefix(name, HeaderPrefix) {
			return
		}
		sent := Record{
			ID: text, Key: text + "k", Subject: text + "s", CorrelationID: text + "c", ReplyTo: text + "r", Headers: []Header{{name, value}},
			Time: number, DeliverAt: number + 1, ExpiresAt: number + 2, Due: number + 3, Release: number + 4, Attempts: 3, High: true,
		}
		var got Record
		wire.Encode(&sent, 0, func(name, value string) {
			if !wire.Holds(name, value) {
				t.Errorf("the broker cannot hold %q: %q", name, value)
			}
			got.Absorb(name, value)
		})
		if !reflect.DeepEqual(got, sent) {
			t.Errorf("sent %+v, got %+v", sent, got)
		}
	})
}

// What is waiting on a broker in format 1 must always be read.
func TestWireFormat1(t *testing.T) {
	var got Record
	for _, h := range []Header{
		{"ferry-id", "i"}, {"ferry-key", "k"}, {"ferry-subject", "s"}, {"ferry-correlation-id", "c"}, {"ferry-reply-to", "r"},
		{"ferry-time", "1"}, {"ferry-deliver-at", "2"}, {"ferry-expires-at", "3"}, {"ferry-due", "4"}, {"ferry-release", "5"},
		{"ferry-attempts", "6"}, {"ferry-priority", "high"}, {"ferry-packed", "AkNDAf8="},
	} {
		got.Absorb(h.Name, h.Value)
	}
	want := Record{
		ID: "i", Key: "k", Subject: "s", CorrelationID: "c", ReplyTo: "r", Headers: []Header{{"CC", "\xff"}},
		Time: 1, DeliverAt: 2, ExpiresAt: 3, Due: 4, Release: 5, Attempts: 6, High: true,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	if got.Absorb("ferry-format", "2"); !got.Undecodable {
		t.Error("format 2 passes for format 1")
	}
}

func TestWireIDHeader(t *testing.T) {
	wire := Wire{IDHeader: WatermillID}
	sent := Record{ID: "id", Headers: []Header{{WatermillID, "the user's own"}}}
	var got Record
	plain := map[string]string{}
	wire.Encode(&sent, FieldID|FieldTime, func(name, value string) {
		plain[name] = value
		wire.Absorb(&got, name, value)
	})
	if !reflect.DeepEqual(got, sent) || plain[WatermillID] != "id" || plain["ferry-id"] != "" {
		t.Errorf("got %+v from %q", got, plain)
	}

	native := Record{ID: "new"}
	if wire.Absorb(&native, WatermillID, "copied"); native.ID != "new" {
		t.Errorf("a copied header changed the ID to %q", native.ID)
	}
}
