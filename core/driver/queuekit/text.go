package queuekit

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"
)

// Text gives a typed header value the form that rule 29 promises. Strings and
// bytes stay as they are, null is empty, numbers are decimal, a time is RFC 3339
// in UTC, and a list or a map is JSON with sorted keys.
//
// special, if not nil, first replaces each value, at any depth. It turns a
// client library's own types into plain ones, or into [json.Number].
func Text(value any, special func(any) any) string {
	if s, ok := value.(string); ok {
		return s
	}
	switch v := plain(value, special).(type) {
	case nil:
		return ""
	case []any, map[string]any:
		if text, err := json.Marshal(v); err == nil {
			return string(text)
		}
		return fmt.Sprint(v)
	default:
		return fmt.Sprint(v)
	}
}

// plain reduces a value to what JSON can hold.
func plain(value any, special func(any) any) any {
	if special != nil {
		value = special(value)
	}
	switch v := value.(type) {
	case nil, string, bool, json.Number:
		return v
	case []byte:
		return string(v)
	case time.Time:
		return v.UTC().Format(time.RFC3339Nano)
	case fmt.Stringer:
		return v.String()
	}
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return v.Int()
	case v.CanUint():
		return v.Uint()
	case v.CanFloat():
		text := strconv.FormatFloat(v.Float(), 'f', -1, v.Type().Bits())
		if math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0) {
			return text
		}
		return json.Number(text)
	case v.Kind() == reflect.Slice || v.Kind() == reflect.Array:
		list := make([]any, v.Len())
		for i := range list {
			list[i] = plain(v.Index(i).Interface(), special)
		}
		return list
	case v.Kind() == reflect.Map:
		table := make(map[string]any, v.Len())
		for key, element := range v.Seq2() {
			table[Text(key.Interface(), special)] = plain(element.Interface(), special)
		}
		return table
	}
	return fmt.Sprint(value)
}
