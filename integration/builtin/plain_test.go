package builtin_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/conformance"
)

// plain is the HTTP API of ferry serve.
type plain struct {
	client         *http.Client
	address, token string
}

type object = map[string]any

func (p plain) post(ctx context.Context, call string, queue core.Object, request, response any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	namespace, _, _ := strings.Cut(queue.Settings, " ")
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+p.address+"/v1/"+call+"?"+namespace, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + p.token}}
	answer, err := p.client.Do(req)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(answer.Body)
		return fmt.Errorf("%s: %s", answer.Status, text)
	}
	return json.NewDecoder(answer.Body).Decode(&response)
}

func (p plain) Write(ctx context.Context, queue core.Object, msgs ...conformance.PlainMessage) error {
	var list []object
	for _, m := range msgs {
		list = append(list, object{"body_base64": m.Body, "headers": m.Headers})
	}
	return p.post(ctx, "publish", queue, object{"to": "queue:" + queue.Name, "messages": list}, nil)
}

func (p plain) Read(ctx context.Context, queue core.Object, n int) (msgs []conformance.PlainMessage, err error) {
	for len(msgs) < n {
		var pulled struct {
			Messages []struct {
				Receipt, Body string
				Binary        []byte `json:"body_base64"`
				Headers       object
			}
		}
		if err := p.post(ctx, "pull", queue, object{"from": "queue:" + queue.Name, "max": n - len(msgs)}, &pulled); err != nil {
			return nil, err
		}
		for _, m := range pulled.Messages {
			msgs = append(msgs, conformance.PlainMessage{Body: append(m.Binary, m.Body...), Headers: m.Headers})
			if err := p.post(ctx, "ack", queue, object{"receipts": []string{m.Receipt}}, nil); err != nil {
				return nil, err
			}
		}
	}
	return msgs, nil
}
