package rocketmq

import (
	"context"

	"github.com/ferry/ferry/drivers/rocketmq/internal/remoting"
)

const (
	// pageLimit is the most messages that one pull asks for. A stock broker gives 32.
	pageLimit = 256
	// fetchBytes bounds one Fetch, and the pulls that run ahead of it.
	fetchBytes = 1 << 20
	maxAhead   = 8
)

// reader pulls the pages of one queue in order. Pages are small, so while there
// is a backlog it asks for several at once, guessing where each will begin.
type reader struct {
	conn *remoting.Conn
	// pull has the offset of the next page.
	pull remoting.Pull
	// window bounds the messages that are asked for ahead.
	window int
	ahead  []remoting.PendingPage
}

// next returns the next page, which is empty if nothing has come for a while.
func (r *reader) next(ctx context.Context) (page remoting.Page, err error) {
	if len(r.ahead) > 0 {
		page, err = r.ahead[0].Wait(ctx)
	} else {
		page, err = r.conn.Poll(ctx, r.pull)
	}
	if err != nil {
		return page, err
	}
	if len(r.ahead) > 0 {
		r.ahead[0] = remoting.PendingPage{}
		r.ahead = r.ahead[1:]
	}
	stride := page.Next - r.pull.Offset
	r.pull.Offset = page.Next
	if len(r.ahead) > 0 && r.ahead[0].Offset != page.Next {
		r.ahead = nil
	}
	if len(page.Messages) > 0 && stride > 0 {
		r.runAhead(page, stride)
	}
	return page, nil
}

func (r *reader) runAhead(page remoting.Page, stride int64) {
	depth := max(min(maxAhead, r.window/int(stride), fetchBytes/len(page.Messages)), 1)
	if stride < 8 && len(page.Messages) < fetchBytes/16 || r.pull.Tag != "" {
		// The queue had run dry, or is filtered, so the page tells nothing of the next.
		depth = 1
	}
	for pull := r.pull; len(r.ahead) < depth; {
		if n := len(r.ahead); n > 0 {
			pull.Offset = r.ahead[n-1].Offset + stride
		}
		if pull.Offset >= page.End {
			return
		}
		r.ahead = append(r.ahead, r.conn.Pull(pull))
	}
}
