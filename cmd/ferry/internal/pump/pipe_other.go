//go:build !linux

package pump

import (
	"context"
	"io"
)

// AwaitRead does nothing: only Linux tells a writer what a pipe still holds.
func AwaitRead(context.Context, io.Writer) error { return nil }
