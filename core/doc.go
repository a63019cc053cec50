// Package core is Ferry's one API for publishing and consuming messages. It
// behaves the same on every backend, and a URL picks which.
//
// [Open] returns a [Bus]. Publish to a [Queue] or a [Topic]. Consume a queue, a
// topic's [Topic.Group] or its [Topic.Live] feed, with handlers on a [Router] or
// by pulling from a [Subscription]. Messages that share a key are handled one at
// a time, in order. A handler's error leads to a retry after a [Backoff], and in
// the end to [DeadLetters].
//
// A program links only the backends that it imports:
//
//	import _ "github.com/ferry/ferry/drivers/builtin/mem"
package core
