package conformance

import (
	"regexp"
	"slices"
	"strings"

	"github.com/ferry/ferry/core"
)

var filterCases = []Case{
	newCase("filters/subjects", filterBySubject, 6, 16),
	newCase("filters/selectors", filterBySelector, 6, 17),
	newCase("filters/bad-or-on-a-queue", badFilters, 16, 17),
	newCase("filters/first-subscriber-stores-it", firstSubscriberStoresFilter, 17),
	newCase("filters/retry-keeps-matching", retryKeepsMatching, 13, 16),
}

// about makes one message for each subject, with the subject as its ID.
func about(subjects ...string) []*core.Message {
	msgs := make([]*core.Message, len(subjects))
	for i, subject := range subjects {
		msgs[i] = &core.Message{ID: subject, Subject: subject, Key: mixed()[i%len(mixed())]}
	}
	return msgs
}

func filterBySubject(t *T) {
	bus := t.Open()
	wanted := []string{"eu.fr.paid", "us", "us.ny", "us.ny.paid", "lost", "a.b.lost", "exact"}
	unwanted := []string{"eu.paid", "eu.fr.x.paid", "eu.fr.paid.x", "EU.fr.paid", "usa", "x.us", "exact.x", "*", "#"}
	filter := core.Subjects("eu.*.paid", "us.#", "#.lost", "exact")
	watchers := []*watcher{t.watch(bus, billing, nil, filter), t.watch(bus, orders.Live(), nil, filter)}
	everything := t.watch(bus, shipping, nil, core.Subjects("#"))
	msgs := append(about(slices.Concat(unwanted, wanted)...), msg("no subject"))
	t.publish(bus, orders, msgs...)
	everything.await(idsOf(msgs)...)
	for _, w := range watchers {
		w.sentinel.Subject = "us"
		w.exactly(wanted...)
	}
	// What the filter passed over is gone.
	t.awaitCount("backlog", 0, func() core.Count { return t.inspect(bus, billing).Backlog })
}

func filterBySelector(t *T) {
	bus := t.Open()
	msgs := []*core.Message{
		{ID: "a", Headers: map[string]string{"region": "eu", "total": "150", "sku": "AB-1"}},
		{ID: "b", Headers: map[string]string{"region": "eu", "total": "99", "sku": "XB-22"}},
		{ID: "c", Headers: map[string]string{"region": "us", "total": "1000.5"}},
		{ID: "d", Headers: map[string]string{"total": "20"}},
	}
	var watchers []*watcher
	var wants []string
	for selector, want := range map[string]string{
		"region = 'eu' AND total > 100":                 "a",
		"NOT (region = 'eu') OR total BETWEEN 1 AND 20": "c d",
		"NOT (region IN ('eu', 'asia'))":                "c", // unknown for d, and so is its negation
		"sku LIKE '_B-_' OR region IS NULL":             "a d",
	} {
		from := orders.Live()
		if len(watchers) == 0 {
			from = billing
		}
		w := t.watch(bus, from, nil, core.Where("("+selector+") OR sentinel = 'yes'"))
		w.sentinel.Headers = map[string]string{"sentinel": "yes"}
		watchers, wants = append(watchers, w), append(wants, want)
	}
	t.publish(bus, orders, msgs...)
	for i, w := range watchers {
		want := strings.Fields(wants[i])
		w.exactly(want...)
		t.await("the rest to be counted as filtered", func() bool { return w.stats().Filtered == int64(len(msgs)-len(want)) })
	}
}

func badFilters(t *T) {
	bus := t.Open()
	err := t.subscribeError(bus, billing, core.Where("region = 'eu' AND AND"))
	t.is("a bad selector", err, core.ErrInvalid)
	t.check(err == nil || regexp.MustCompile(`\b(18|19)\b`).MatchString(err.Error()), "the error gives no position: %v", err)
	t.is("Subjects on a queue", t.subscribeError(bus, jobs, core.Subjects("a")), core.ErrInvalid)
	t.is("Where on a queue", t.subscribeError(bus, jobs, core.Where("a = 1")), core.ErrInvalid)
	t.sameIDs("created by refused calls", t.listed(bus), nil)
}

func firstSubscriberStoresFilter(t *T) {
	old, updated := t.Open(), t.Open()
	t.Must(t.subscribeError(old, billing, core.Subjects("eu.#")))
	t.is("another filter", t.subscribeError(updated, billing, core.Subjects("us.#")), core.ErrFilterConflict)
	t.is("no filter", t.subscribeError(updated, billing), core.ErrFilterConflict)
	t.sameIDs("stored subjects", t.inspect(updated, billing).Subjects, []string{"eu.#"})

	t.publish(old, orders, about("eu.1", "us.1")...)
	w := t.watch(updated, billing, nil, core.StoredFilter())
	w.sentinel.Subject = "eu"
	w.exactly("eu.1")
	w.stop()

	w = t.watch(updated, billing, nil, core.Subjects("us.#"), core.ReplaceFilter())
	w.sentinel.Subject = "us"
	t.publish(old, orders, about("eu.2", "us.2")...)
	w.exactly("us.2")
	t.is("the old filter", t.subscribeError(old, billing, core.Subjects("eu.#")), core.ErrFilterConflict)
}

func retryKeepsMatching(t *T) {
	bus := t.Open()
	w := t.watch(bus, billing, failFirst(1), core.Subjects("eu.#"), quickly)
	w.sentinel.Subject = "eu"
	t.publish(bus, orders, &core.Message{ID: "eu", Subject: "eu.paid"}, &core.Message{ID: "us", Subject: "us.paid"})
	w.exactly("eu")
	w.attempts("eu", 1, 2)
}
