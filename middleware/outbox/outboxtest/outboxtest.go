// Package outboxtest holds the conformance cases of rule 23, which need a
// database as well as a broker.
//
//	conformance.Test(t, conformance.Target{URL: url, Extra: outboxtest.Cases()})
package outboxtest

import (
	"database/sql"
	"net/url"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite" // Registers the driver, which needs no cgo.

	"github.com/ferry/ferry/core/conformance"
	"github.com/ferry/ferry/middleware/outbox"
)

// Cases returns the cases for a broker. Each uses SQLite in a temporary folder.
func Cases() []conformance.Case { return opener[*sql.Tx](SQLite).contractCases() }

// DatabaseCases returns [Cases] on another database, and more that test only the
// database. open gives each case an empty one.
func DatabaseCases[Tx any](open func(*conformance.T) outbox.Database[Tx]) []conformance.Case {
	o := opener[Tx](open)
	return append(o.contractCases(),
		o.newCase("outbox/checks-messages-at-insert", checksMessagesAtInsert),
		o.newCase("outbox/discarding-releases-the-key", discardingReleasesTheKey),
		o.newCase("outbox/slow-destination-holds-up-no-other", slowDestination),
		o.newCase("outbox/backlog-goes-in-bounded-batches", boundedBatches),
		o.newCase("outbox/relay-rides-out-database-failures", databaseFailure),
		o.newCase("outbox/schema-is-versioned", schemaIsVersioned),
		o.newCase("inbox/prunes-only-what-has-expired", inboxPrunes),
	)
}

// SQLite opens a database in a temporary folder, which it removes after the case.
func SQLite(t *conformance.T) outbox.Database[*sql.Tx] {
	folder, err := os.MkdirTemp("", "ferry-outbox-")
	t.Must(err)
	t.Cleanup(func() { t.Must(os.RemoveAll(folder)) })
	path := url.URL{Path: filepath.ToSlash(filepath.Join(folder, "test.db"))}
	db, err := sql.Open("sqlite", "file:"+path.EscapedPath()+"?_pragma=busy_timeout(60000)&_pragma=journal_mode(WAL)&_pragma=synchronous(OFF)")
	t.Must(err)
	t.Cleanup(func() { t.Must(db.Close()) })
	// Two connections cannot both switch a new file to WAL.
	t.Must(db.PingContext(t.Context()))
	return outbox.SQLite(db)
}

type opener[Tx any] func(*conformance.T) outbox.Database[Tx]

func (o opener[Tx]) contractCases() []conformance.Case {
	return []conformance.Case{
		o.newCase("outbox/delivered-only-if-committed", deliveredOnlyIfCommitted),
		o.newCase("outbox/fields-arrive-unchanged", fieldsArriveUnchanged),
		o.newCase("outbox/key-order-with-several-relays", keyOrderWithSeveralRelays),
		o.newCase("outbox/stalled-relay-is-replaced", stalledRelayIsReplaced),
		o.newCase("outbox/refusal-holds-only-its-key", refusalHoldsOnlyItsKey),
		o.newCase("inbox/each-effect-happens-once", eachEffectHappensOnce),
	}
}

func (o opener[Tx]) newCase(name string, run func(*fixture[Tx])) conformance.Case {
	return conformance.Case{Name: name, Rules: []int{23}, Run: func(t *conformance.T) { run(newFixture(t, o(t))) }}
}
