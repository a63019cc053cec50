package console

import (
	"context"
	"net/http"
	"time"

	"github.com/ferry/ferry/core"
)

const (
	peekLimit     = 100
	actionTimeout = 30 * time.Second
	// A redrive reads through all of the dead letters.
	redriveTimeout = 10 * time.Minute
)

func parseAs[R core.Resource](name, kind string) (R, error) {
	resource, err := core.ParseResource(name)
	r, ok := resource.(R)
	if err == nil && !ok {
		err = refuse(http.StatusBadRequest, "%q is not %s", name, kind)
	}
	return r, err
}

type peekRequest struct {
	Queue string `json:"queue"`
}

type peekReply struct {
	Messages []message `json:"messages"`
	// More says that the queue holds more than these.
	More bool `json:"more"`
}

func (c *console) peek(ctx context.Context, req peekRequest) (peekReply, error) {
	queue, err := parseAs[core.Queue](req.Queue, "a queue")
	if err != nil {
		return peekReply{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, actionTimeout)
	defer cancel()
	msgs, err := c.bus.Peek(ctx, queue, peekLimit+1)
	return peekReply{Messages: messagesOf(msgs[:min(len(msgs), peekLimit)]), More: len(msgs) > peekLimit}, err
}

type redriveRequest struct {
	Origin string `json:"origin"`
	// Refs are those of the chosen messages. All has to be said, so that an
	// empty choice never means everything.
	Refs [][]byte `json:"refs"`
	All  bool     `json:"all"`
}

type redriveReply struct {
	Redriven int `json:"redriven"`
}

func (c *console) redrive(ctx context.Context, req redriveRequest) (redriveReply, error) {
	origin, err := core.ParseSource(req.Origin)
	if err != nil {
		return redriveReply{}, err
	}
	if req.All == (len(req.Refs) > 0) {
		return redriveReply{}, refuse(http.StatusBadRequest, "choose either some dead letters or all")
	}
	ids := make([]string, len(req.Refs))
	for i, ref := range req.Refs {
		ids[i] = string(ref)
	}
	ctx, cancel := context.WithTimeout(ctx, redriveTimeout)
	defer cancel()
	n, err := c.bus.Redrive(ctx, origin, ids...)
	if err != nil && n > 0 {
		err = refuse(statusOf(err), "stopped after redriving %d: %v", n, err)
	}
	return redriveReply{n}, err
}

// A purgeRequest names the origin, so that nothing but dead letters can be purged.
type purgeRequest struct {
	Origin string `json:"origin"`
}

func (c *console) purge(ctx context.Context, req purgeRequest) (struct{}, error) {
	origin, err := core.ParseSource(req.Origin)
	if err != nil {
		return struct{}{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, redriveTimeout)
	defer cancel()
	return struct{}{}, c.bus.Purge(ctx, core.DeadLetters(origin))
}

type sendRequest struct {
	To      string            `json:"to"`
	Key     string            `json:"key"`
	Subject string            `json:"subject"`
	Headers map[string]string `json:"headers"`
	Body    string            `json:"body"`
}

type sendReply struct {
	ID string `json:"id"`
}

func (c *console) send(ctx context.Context, req sendRequest) (sendReply, error) {
	to, err := core.ParseDestination(req.To)
	if err != nil {
		return sendReply{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, actionTimeout)
	defer cancel()
	m := &core.Message{ID: core.NewID(), Key: req.Key, Subject: req.Subject, Headers: req.Headers, Body: []byte(req.Body)}
	return sendReply{m.ID}, c.bus.Publish(ctx, to, m)
}
