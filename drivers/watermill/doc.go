// Package watermill joins Ferry and Watermill, in both directions.
//
// [NewPublisher] and [NewSubscriber] put a Watermill router or CQRS service on
// any Ferry backend. [Middleware] runs Watermill's middleware in a Ferry router.
// [PublishTo] and [Consume] put Ferry code on any Watermill Pub/Sub, whose own
// guarantees then apply in place of Ferry's.
//
// It registers no URL scheme. Watermill's root package has the same name, so
// import this one under another:
//
//	import bridge "github.com/ferry/ferry/drivers/watermill"
package watermill
