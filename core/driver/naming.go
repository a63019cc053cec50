package driver

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
)

const (
	// NamePrefix starts the physical names that Ferry derives. Users' names may not.
	NamePrefix = "ferry."
	// EnginePrefix starts the names of the engine's own queues.
	EnginePrefix = "ferry:"
	// MaxName is the longest name that a user may create, in bytes.
	MaxName = 100
)

// CheckName returns an [ErrInvalid] unless a user may create the name.
func CheckName(name string) error {
	switch {
	case name == "" || len(name) > MaxName:
		return fmt.Errorf("%w: a name has 1 to %d bytes, not %d", ErrInvalid, MaxName, len(name))
	case strings.ContainsFunc(name, notInName):
		return fmt.Errorf("%w: name %q may only hold A-Z a-z 0-9 . _ -", ErrInvalid, name)
	case strings.HasPrefix(name, NamePrefix):
		return fmt.Errorf("%w: name %q starts with the reserved %q", ErrInvalid, name, NamePrefix)
	}
	return nil
}

func notInName(c rune) bool {
	return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '.' && c != '_' && c != '-'
}

// Naming maps names to a broker's. Stored messages depend on the mapping, so it
// is part of wire format 1.
type Naming struct {
	Namespace string
	// Max is the broker's longest name.
	Max int
	// Dot replaces "." in derived names on a broker that has no use for dots.
	// It must be a character that users' names cannot hold.
	Dot string
	// Keeps, if not nil, reports whether the broker allows a user's name as it is.
	Keeps func(name string) bool
}

// Own returns name itself if a user chose it, there is no namespace and the
// broker allows it. Otherwise it returns Derive(role, name).
func (n Naming) Own(role, name string) string {
	if n.Namespace == "" && len(name) <= n.Max && CheckName(name) == nil && (n.Keeps == nil || n.Keeps(name)) {
		return name
	}
	return n.Derive(role, name)
}

// Derive returns "ferry.[namespace.]parts.hash". The parts are there for people,
// and are cleaned and shortened to fit. The hash keeps distinct inputs apart.
func (n Naming) Derive(parts ...string) string {
	identity := appendText(nil, n.Namespace)
	readable := NamePrefix
	if n.Namespace != "" {
		readable += n.Namespace + "."
	}
	for _, part := range parts {
		identity = appendText(identity, part)
		for word := range strings.FieldsFuncSeq(strings.ReplaceAll(part, EnginePrefix, ""), isWordBreak) {
			readable += word + "."
		}
	}
	sum := sha256.Sum256(identity)
	hash := hex.EncodeToString(sum[:6])
	name := readable[:min(len(readable), n.Max-len(hash))] + hash
	if n.Dot != "" {
		name = strings.ReplaceAll(name, ".", n.Dot)
	}
	return name
}

func isWordBreak(c rune) bool { return c == '.' || notInName(c) }
