package dedup

import (
	"sync"

	"github.com/ferry/ferry/core"
)

// scopes remembers the default scope of each source that one handler serves.
type scopes struct {
	names sync.Map // core.Source to string
}

func (s *scopes) of(source core.Source) string {
	scope, ok := s.names.Load(source)
	if !ok {
		name := core.NameOf(source)
		// Every live subscriber is owed every message, even if they share a store.
		if core.IsLive(source) {
			name += ":" + core.NewID()
		}
		scope, _ = s.names.LoadOrStore(source, name)
	}
	return scope.(string)
}
