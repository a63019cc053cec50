package outbox

import (
	"slices"

	"github.com/ferry/ferry/middleware/internal/sqldb"
)

// Format is the version of the tables. [New] and [NewInbox] refuse a newer one
// with [errors.ErrUnsupported].
const Format = sqldb.Format

// PostgresSchema returns the script that creates the outbox and the inbox, for a
// migration tool. It may be run more than once.
func PostgresSchema() string { return script(sqldb.Postgres) }

// SQLiteSchema is [PostgresSchema] for SQLite.
func SQLiteSchema() string { return script(sqldb.SQLite) }

func script(d *sqldb.Dialect) string {
	return outboxSchema(d).Script(d) + "\n" + inboxSchema.Script(d)
}

// The states of a row, as SQL text: a partial index serves only a statement that
// spells its condition out.
const (
	stateReady    = "0"
	stateRetrying = "1" // was refused, and is due for another try
	stateRefused  = "2"
	stateHeld     = "3" // waits behind a refused message of its key

	isDue    = "state < " + stateRefused
	isParked = "state > " + stateReady
)

const outboxColumns = `
	destination {bytes} NOT NULL,
	key         {bytes} NOT NULL,
	id          {bytes} NOT NULL,
	state       INTEGER NOT NULL DEFAULT ` + stateReady + `,
	refusal     TEXT NOT NULL DEFAULT '',
	envelope    {bytes} NOT NULL,
	body        {bytes} NOT NULL
)`

// On PostgreSQL a row with a key draws its number again as its transaction
// commits, when that holds all of its locks. So the numbers follow commit order
// even if a transaction publishes before it takes them. The row is found by its
// address, since a scan would make serializable transactions conflict.
var postgresOutbox = []string{
	`CREATE TABLE IF NOT EXISTS ferry_outbox (
	seq         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,` + outboxColumns + ` WITH (vacuum_truncate = false)`,

	`CREATE OR REPLACE FUNCTION ferry_outbox_renumber() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_seqscan = off AS $$
BEGIN
	UPDATE ferry_outbox SET seq = DEFAULT WHERE ctid = NEW.ctid;
	RETURN NULL;
END $$`,

	`DO $$
BEGIN
	CREATE CONSTRAINT TRIGGER ferry_outbox_renumber AFTER INSERT ON ferry_outbox
	DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.key <> '')
	EXECUTE FUNCTION ferry_outbox_renumber();
EXCEPTION WHEN duplicate_object THEN NULL;
END $$`,
}

// On PostgreSQL the relay's two frequent statements are functions, which can
// insist on the index. A plan made while the table was nearly empty, as it mostly
// is, would go on reading all of it, dead rows included, when it has grown.
const byIndexOnly = `LANGUAGE plpgsql SET search_path FROM CURRENT
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan`

var postgresRelay = []string{
	`CREATE OR REPLACE FUNCTION ferry_outbox_fetch(busy BYTEA[], max_rows BIGINT, max_bytes BIGINT)
RETURNS TABLE (seq BIGINT, destination BYTEA, key BYTEA, id BYTEA, envelope BYTEA, body BYTEA, retried BOOLEAN, blocked BOOLEAN)
STABLE ` + byIndexOnly + ` AS $$
#variable_conflict use_column
BEGIN
RETURN QUERY ` + fetchStatement("destination <> ALL (busy)", "max_rows", "max_bytes") + `;
END $$`,

	`CREATE OR REPLACE FUNCTION ferry_outbox_delete(seqs BIGINT[]) RETURNS void
` + byIndexOnly + ` AS $$
BEGIN
	DELETE FROM ferry_outbox WHERE seq = ANY (seqs);
END $$`,
}

// AUTOINCREMENT never reuses a number, which a stalled relay may yet delete.
var sqliteOutbox = []string{`CREATE TABLE IF NOT EXISTS ferry_outbox (
	seq         INTEGER PRIMARY KEY AUTOINCREMENT,` + outboxColumns}

func outboxSchema(d *sqldb.Dialect) sqldb.Schema {
	table := sqliteOutbox
	if d == sqldb.Postgres {
		table = slices.Concat(postgresOutbox, postgresRelay)
	}
	return sqldb.Schema{Part: "outbox", Statements: append(table,
		`CREATE INDEX IF NOT EXISTS ferry_outbox_due ON ferry_outbox (seq) WHERE `+isDue,
		`CREATE INDEX IF NOT EXISTS ferry_outbox_parked ON ferry_outbox (destination, key, seq) WHERE `+isParked,
		`CREATE TABLE IF NOT EXISTS ferry_outbox_lease (
	id         INTEGER PRIMARY KEY,
	holder     TEXT NOT NULL,
	expires_at BIGINT NOT NULL
)`)}
}

var inboxSchema = sqldb.Schema{Part: "inbox", Statements: []string{
	`CREATE TABLE IF NOT EXISTS ferry_inbox (
	digest     {bytes} PRIMARY KEY,
	expires_at BIGINT NOT NULL
)`,
	`CREATE INDEX IF NOT EXISTS ferry_inbox_expiry ON ferry_inbox (expires_at)`,
}}
