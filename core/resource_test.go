package core_test

import (
	"testing"

	"github.com/ferry/ferry/core"
)

// These names are stored in catalogs, dead letters and dedup tables.
var resourceNames = map[string]core.Resource{
	"queue:jobs":                    jobs,
	"topic:events":                  events,
	"topic:events:billing":          events.Group("billing"),
	"live:events":                   events.Live(),
	"dead:topic:events:billing":     core.DeadLetters(events.Group("billing")),
	"attached-queue:a%3Ab+c":        core.AttachQueue("a:b c"),
	"attached-topic:amq.topic:q%2F": core.AttachTopic("amq.topic").Group("q/"),
	"attached-live:x":               core.AttachTopic("x").Live(),
	"dead:attached-queue:x":         core.DeadLetters(core.AttachQueue("x")),
	"reply:amq.gen-1":               core.ReplyTo("amq.gen-1"),
	"inbox":                         core.Inbox(),
}

func TestResourceNames(t *testing.T) {
	for name, r := range resourceNames {
		if parsed, err := core.ParseResource(name); core.NameOf(r) != name || parsed != r {
			t.Errorf("%s: named %s, parsed as %#v, %v", name, core.NameOf(r), parsed, err)
		}
	}
	for _, name := range []string{"", "jobs", "queue:", "queue:a:b", "topic:a:", "live:a:b", "dead:live:a", "dead:topic:a", "retry:queue:a", "queue:ferry.x"} {
		if r, err := core.ParseResource(name); err == nil {
			t.Errorf("%q is accepted as %#v", name, r)
		}
	}
}

func FuzzParseResource(f *testing.F) {
	for name := range resourceNames {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if r, err := core.ParseResource(text); err == nil {
			if again, err := core.ParseResource(core.NameOf(r)); again != r {
				t.Errorf("%q is %#v, but its name %q is %#v, %v", text, r, core.NameOf(r), again, err)
			}
		}
	})
}
