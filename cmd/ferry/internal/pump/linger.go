package pump

import (
	"context"
	"time"
)

// Linger returns a context that ends a while after ctx does, or when stop is called.
func Linger(ctx context.Context, while time.Duration) (_ context.Context, stop func()) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	forget := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(while):
			cancel()
		case <-lingering.Done():
		}
	})
	return lingering, func() {
		forget()
		cancel()
	}
}
