// Package middleware holds wrappers for handlers. Pass them to
// [core.Router.Use], the outermost first.
package middleware
