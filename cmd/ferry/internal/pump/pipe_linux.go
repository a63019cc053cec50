package pump

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// AwaitRead waits, if w is a pipe, until its reader has taken all that was
// written. A write succeeds once the kernel has the bytes, and those are dropped
// if the reader exits.
func AwaitRead(ctx context.Context, w io.Writer) error {
	f, ok := w.(*os.File)
	if !ok {
		return nil
	}
	if info, err := f.Stat(); err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
		return err
	}
	fd := int(f.Fd())
	readerLeft := false
	for pause := 20 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
		switch unread, err := unix.IoctlGetUint32(fd, unix.TIOCINQ); {
		case err != nil || unread == 0:
			return err
		case readerLeft:
			return unix.EPIPE
		case ctx.Err() != nil:
			return ctx.Err()
		}
		timeout := unix.NsecToTimespec(int64(pause))
		events, err := unix.Ppoll([]unix.PollFd{{Fd: int32(fd)}}, &timeout, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		readerLeft = events > 0
	}
}
