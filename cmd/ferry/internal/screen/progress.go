package screen

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

// IsTerminal reports whether a reader or writer is a terminal.
func IsTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Progress shows a short status until stop is called: in place on a terminal,
// and otherwise as a line every few seconds. Quick work shows nothing.
func Progress(w io.Writer, status func() string) (stop func()) {
	const eraseLine = "\x1b[K"
	every, format := 5*time.Second, "%s (%v)\n"
	inPlace := IsTerminal(w)
	if inPlace {
		every, format = time.Second/2, eraseLine+"%s (%v)\r"
	}
	started, done := time.Now(), make(chan struct{})
	var showing sync.WaitGroup
	showing.Go(func() {
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				fmt.Fprintf(w, format, Escape(status()), time.Since(started).Round(time.Second))
			case <-done:
				if inPlace {
					fmt.Fprint(w, eraseLine)
				}
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		showing.Wait()
	})
}
