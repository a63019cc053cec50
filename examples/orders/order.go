package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"

	"github.com/ferry/ferry/core"
)

// Order is one line of the input. Fields that are not named here are ignored.
type Order struct {
	ID       string `json:"id"`
	Customer string `json:"customer"`
	Items    []Item `json:"items"`
	// Fault makes billing misbehave, to show what Ferry does about it.
	Fault Fault `json:"fault,omitempty"`
	// TotalCents is filled in by the pricing service.
	TotalCents int64 `json:"total_cents,omitempty"`
}

// Item is one line of an order.
type Item struct {
	SKU       string `json:"sku"`
	Quantity  uint16 `json:"quantity"`
	UnitCents uint32 `json:"unit_cents"`
}

// Fault is a way for billing to fail.
type Fault string

const (
	paymentFailsOnce Fault = "payment-fails-once"
	poison           Fault = "poison"
)

func price(items []Item) (cents int64) {
	for _, item := range items {
		cents += int64(item.Quantity) * int64(item.UnitCents)
	}
	return cents
}

// maxLine leaves room in a message for the total.
const maxLine = core.DefaultMaxBody / 2

func readOrders(r io.Reader) ([]Order, error) {
	var orders []Order
	first := map[string]Order{}
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	number := 1
	for ; lines.Scan(); number++ {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		order, err := parseOrder(line)
		if earlier, repeated := first[order.ID]; err == nil && repeated && !reflect.DeepEqual(earlier, order) {
			err = fmt.Errorf("a different order already has the id %q", order.ID)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		first[order.ID], orders = order, append(orders, order)
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("line %d: longer than %d bytes", number, maxLine)
	case err != nil:
		return nil, err
	}
	return orders, nil
}

func parseOrder(line []byte) (o Order, err error) {
	switch err := json.Unmarshal(line, &o); {
	case err != nil:
		return o, fmt.Errorf("not an order in UTF-8 JSON: %w", err)
	case o.ID == "" || o.Customer == "" || len(o.Items) == 0:
		return o, errors.New("an order needs an id, a customer and items")
	case max(len(o.ID), len(o.Customer)) > core.MaxFieldSize:
		return o, fmt.Errorf("an id or a customer has at most %d bytes", core.MaxFieldSize)
	case o.Fault != "" && o.Fault != paymentFailsOnce && o.Fault != poison:
		return o, fmt.Errorf("fault %q is neither %q nor %q", o.Fault, paymentFailsOnce, poison)
	}
	for i, item := range o.Items {
		if item.Quantity == 0 {
			return o, fmt.Errorf("item %d needs a quantity", i+1)
		}
	}
	return o, nil
}
