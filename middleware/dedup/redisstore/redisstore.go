// Package redisstore keeps dedup's keys in Redis 7 or later, where several
// processes can share them. Every command has one key, so a cluster works too.
package redisstore

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ferry/ferry/middleware/dedup"
	"github.com/ferry/ferry/middleware/internal/digest"
)

// Format is the version of the values, each of which starts with it. A key that
// holds another is left alone, and gives [errors.ErrUnsupported].
const Format = 1

// The values of format 1. A held key's ends with the claim's token.
const (
	free       = ""
	done       = "1:done"
	heldPrefix = "1:held:"
)

// The scripts take a claim's value and a time in milliseconds, and return the
// value that they found.
var (
	renew    = newScript(`if found == ARGV[1] then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end`)
	complete = newScript(`if found == ARGV[1] or not found then redis.call('SET', KEYS[1], '` + done + `', 'PX', ARGV[2]) end`)
	release  = newScript(`if found == ARGV[1] then redis.call('DEL', KEYS[1]) end`)
)

func newScript(action string) *redis.Script {
	return redis.NewScript(`local found = redis.call('GET', KEYS[1]) ` + action + ` return found`)
}

// Store is a [dedup.Store]. Concurrent calls share round trips, and a lone one
// waits for no other.
type Store struct {
	prefix  string
	batcher batcher
}

var _ dedup.Store = (*Store)(nil)

// Option configures [New].
type Option func(*Store)

// WithPrefix replaces "ferry:dedup:" as the start of every key.
func WithPrefix(prefix string) Option { return func(s *Store) { s.prefix = prefix } }

// New returns a store on a client, which the caller still owns. It needs no closing.
func New(client redis.UniversalClient, opts ...Option) *Store {
	s := &Store{prefix: "ferry:dedup:", batcher: batcher{client: client}}
	for _, opt := range opts {
		opt(s)
	}
	return s
}

// Claim implements [dedup.Store].
func (s *Store) Claim(ctx context.Context, c dedup.Claim, lease time.Duration) (dedup.State, error) {
	claim := s.command(nil, c, lease)
	found, err := s.do(ctx, claim)
	if err == nil && found == claim.value {
		// The claim is a repeat, and its lease starts again.
		if found, err = s.do(ctx, s.command(renew, c, lease)); err == nil && found == free {
			return s.Claim(ctx, c, lease)
		}
	}
	switch {
	case err != nil:
		return 0, err
	case found == free || found == claim.value:
		return dedup.Claimed, nil
	case found == done:
		return dedup.Done, nil
	}
	return dedup.Busy, nil
}

// Renew implements [dedup.Store].
func (s *Store) Renew(ctx context.Context, claims []dedup.Claim, lease time.Duration) ([]bool, error) {
	commands := make([]command, len(claims))
	for i, c := range claims {
		commands[i] = s.command(renew, c, lease)
	}
	if err := s.batcher.do(ctx, commands); err != nil {
		return nil, fmt.Errorf("redisstore: %w", err)
	}
	held := make([]bool, len(claims))
	for i, c := range commands {
		held[i] = c.found == c.value
	}
	return held, nil
}

// Complete implements [dedup.Store].
func (s *Store) Complete(ctx context.Context, c dedup.Claim, retention time.Duration) error {
	finish := s.command(complete, c, retention)
	found, err := s.do(ctx, finish)
	if err == nil && found != free && found != done && found != finish.value {
		return dedup.ErrLeaseLost
	}
	return err
}

// Release implements [dedup.Store].
func (s *Store) Release(ctx context.Context, c dedup.Claim) error {
	_, err := s.do(ctx, s.command(release, c, 0))
	return err
}

func (s *Store) command(script *redis.Script, c dedup.Claim, d time.Duration) command {
	return command{
		script: script,
		key:    s.prefix + base64.RawURLEncoding.EncodeToString(digest.Of(c.Key.Scope, c.Key.ID)),
		value:  heldPrefix + strconv.FormatInt(c.Token, 36),
		millis: d.Milliseconds(),
	}
}

// do runs one command, and returns the value that it found.
func (s *Store) do(ctx context.Context, c command) (string, error) {
	commands := []command{c}
	if err := s.batcher.do(ctx, commands); err != nil {
		return "", fmt.Errorf("redisstore: %w", err)
	}
	found := commands[0].found
	if found != free && found != done && !strings.HasPrefix(found, heldPrefix) {
		return "", fmt.Errorf("redisstore: key %q is not in format %d, the only one that this version of Ferry knows; upgrade it: %w", c.key, Format, errors.ErrUnsupported)
	}
	return found, nil
}
