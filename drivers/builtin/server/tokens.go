package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ferry/ferry/core/driver"
)

// AllNamespaces is the scope of an operator's token. It alone reaches what has
// no namespace, and so attached names.
const AllNamespaces = "*"

const minToken = 16

var (
	errBadToken  = errors.New("the token is missing or wrong")
	errForbidden = fmt.Errorf("%w: forbidden", driver.ErrRefused)
)

// Token admits its bearer to one namespace, or to [AllNamespaces].
type Token struct {
	Namespace, Secret string
}

// String leaves the secret out.
func (t Token) String() string { return "token for " + t.Namespace }

// check shows neither part, since they may have been swapped.
func (t Token) check() error {
	switch {
	case t.Namespace != AllNamespaces && driver.CheckName(t.Namespace) != nil:
		return errors.New("the namespace is neither a valid name nor *")
	case len(t.Secret) < minToken || strings.ContainsFunc(t.Secret, func(c rune) bool { return c <= ' ' || c > '~' }):
		return fmt.Errorf("a token has at least %d characters, of printable ASCII with no spaces", minToken)
	}
	return nil
}

// ParseTokens reads lines of "NAMESPACE TOKEN", and skips those that are blank or start with "#".
func ParseTokens(text string) ([]Token, error) {
	var tokens []Token
	for i, line := range strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n") {
		words := strings.Fields(line)
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		if len(words) != 2 {
			return nil, fmt.Errorf("%w: line %d: write a namespace or *, a space, and the token", driver.ErrInvalid, i+1)
		}
		token := Token{words[0], words[1]}
		if err := token.check(); err != nil {
			return nil, fmt.Errorf("%w: line %d: %w", driver.ErrInvalid, i+1, err)
		}
		tokens = append(tokens, token)
	}
	if len(tokens) == 0 {
		return nil, fmt.Errorf("%w: there is no token", driver.ErrInvalid)
	}
	return tokens, nil
}

// A key is a token's digest, whose comparison hides the token's length too.
type key struct {
	digest [sha256.Size]byte
	scope  scope
}

type keyring []key

func newKeyring(tokens []Token) (keyring, error) {
	var keys keyring
	for i, t := range tokens {
		if err := t.check(); err != nil {
			return nil, fmt.Errorf("%w: token %d: %w", driver.ErrInvalid, i+1, err)
		}
		k := key{sha256.Sum256([]byte(t.Secret)), scope(t.Namespace)}
		if slices.ContainsFunc(keys, func(other key) bool { return other.digest == k.digest && other.scope != k.scope }) {
			return nil, fmt.Errorf("%w: token %d is given for two namespaces", driver.ErrInvalid, i+1)
		}
		keys = append(keys, k)
	}
	return keys, nil
}

// admit takes the value of an Authorization header.
func (keys keyring) admit(authorization string) (scope, error) {
	if len(keys) == 0 {
		return AllNamespaces, nil
	}
	kind, secret, _ := strings.Cut(authorization, " ")
	digest := sha256.Sum256([]byte(secret))
	var found scope
	for _, k := range keys {
		if subtle.ConstantTimeCompare(digest[:], k.digest[:]) == 1 {
			found = k.scope
		}
	}
	if found == "" || !strings.EqualFold(kind, "Bearer") {
		return "", errBadToken
	}
	return found, nil
}

// scope is the namespace that a client is confined to, or [AllNamespaces].
type scope string

func (s scope) checkNamespace(namespace string) error {
	if s != AllNamespaces && string(s) != namespace {
		return fmt.Errorf("%w: the token is for namespace=%s alone, and the URL must say so", errForbidden, s)
	}
	if namespace == "" {
		return nil
	}
	return driver.CheckName(namespace)
}

func (s scope) checkAttached(attached bool) error {
	if attached && s != AllNamespaces {
		return fmt.Errorf("%w: attached names lie outside the token's namespace", errForbidden)
	}
	return nil
}
