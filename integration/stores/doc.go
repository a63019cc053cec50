// Package stores tests the outbox, the inbox and the shared dedup stores on real
// PostgreSQL and Redis.
package stores
