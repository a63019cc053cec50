package main

import (
	"encoding/binary"
	"fmt"
	"strconv"
)

const (
	bodySize = 256
	keyCount = 1000
)

var (
	headers = [3][2]string{{"region", "eu-west"}, {"tenant", "acme"}, {"version", "7"}}
	keys    = func() (keys [keyCount]string) {
		for i := range keys {
			keys[i] = "customer-" + strconv.Itoa(i)
		}
		return keys
	}()
)

func newBody(seq int) []byte { return sizedBody(seq, bodySize) }

// sizedBody returns a body that starts with its message's number and its own size.
func sizedBody(seq, size int) []byte {
	body := make([]byte, size)
	renumber(body, seq)
	binary.BigEndian.PutUint64(body[8:], uint64(size))
	return body
}

func renumber(body []byte, seq int) { binary.BigEndian.PutUint64(body, uint64(seq)) }

// seqOf returns the number of a body, or -1 if it is not one of sizedBody's.
func seqOf(body []byte) int {
	if len(body) < 16 || binary.BigEndian.Uint64(body[8:]) != uint64(len(body)) {
		return -1
	}
	return int(binary.BigEndian.Uint64(body))
}

func newHeaders() map[string]string {
	m := make(map[string]string, len(headers))
	for _, h := range headers {
		m[h[0]] = h[1]
	}
	return m
}

// newAnyHeaders is newHeaders for the libraries whose values have types.
func newAnyHeaders() map[string]any {
	m := make(map[string]any, len(headers))
	for _, h := range headers {
		m[h[0]] = h[1]
	}
	return m
}

func (s shape) key(seq int) string {
	if !s.keyed {
		return ""
	}
	return keys[seq%keyCount]
}

// A sender builds the n messages from number first on, and sends them in one call.
type sender struct {
	send func(first, n int) error
	// build only builds them, which gives the caller's own allocations.
	build func(first, n int)
}

func sending[M any](build func(seq int) M, send func([]M) error) sender {
	batch := func(first, n int) []M {
		msgs := make([]M, n)
		for i := range msgs {
			msgs[i] = build(first + i)
		}
		return msgs
	}
	var kept []M // Keeping a batch puts it on the heap, as sending does.
	return sender{
		send:  func(first, n int) error { return send(batch(first, n)) },
		build: func(first, n int) { kept = batch(first, n); clear(kept) },
	}
}

// oneByOne sends a batch through a library that has no call for one.
func oneByOne[M any](send func(M) error) func([]M) error {
	return func(msgs []M) error {
		for _, m := range msgs {
			if err := send(m); err != nil {
				return err
			}
		}
		return nil
	}
}

// calling sends one request at a time, and checks that the reply is its own.
func calling[M any](build func(seq int) M, call func(M) (reply []byte, err error)) sender {
	var kept [1]M
	return sender{
		send: func(seq, _ int) error {
			reply, err := call(build(seq))
			if err == nil && seqOf(reply) != seq {
				err = fmt.Errorf("request %d got the reply to %d", seq, seqOf(reply))
			}
			return err
		},
		build: func(seq, _ int) { kept[0] = build(seq); clear(kept[:]) },
	}
}
