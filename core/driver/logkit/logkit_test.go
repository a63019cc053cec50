package logkit

import (
	"context"
	"errors"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/ferry/ferry/core/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestPacer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPacer(3, time.Second)
		for _, c := range []struct {
			acks int
			want time.Duration
		}{{1, time.Second}, {3, 0}, {2, time.Second}, {7, 0}, {0, time.Hour}} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			go func() {
				for range c.acks {
					p.Note()
				}
			}()
			if c.acks > 3 {
				synctest.Wait()
			}
			start := time.Now()
			err := p.Wait(ctx)
			cancel()
			if took := time.Since(start); took != c.want || (err != nil) != (c.acks == 0) {
				t.Errorf("%d acks: waited %v with error %v, want %v", c.acks, took, err, c.want)
			}
		}
	})
}

func TestCursor(t *testing.T) {
	c := Cursor{{"", 10}: 7, {"", 2}: 0, {"a/b,c:d", 0}: 1 << 40}
	const want = "2:0,10:7,a%2Fb%2Cc%3Ad/0:1099511627776"
	if parsed, err := ParseCursor(want); c.String() != want || err != nil || !maps.Equal(parsed, c) {
		t.Errorf("wrote %q, read %v, %v", c, parsed, err)
	}
	for _, bad := range []string{"1", "1:", "-1:0", "0:-1", "0:1,", "0:1,0:2", "%/0:1", "2147483648:0"} {
		if _, err := ParseCursor(bad); !errors.Is(err, driver.ErrInvalid) {
			t.Errorf("%q: %v", bad, err)
		}
	}
}

func FuzzParseCursor(f *testing.F) {
	f.Add("0:12,a%2Fb/1:7")
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := ParseCursor(text); err == nil {
			if again, err := ParseCursor(c.String()); err != nil || !maps.Equal(again, c) {
				t.Fatalf("%v became %v, %v", c, again, err)
			}
		}
	})
}

func TestSpreader(t *testing.T) {
	var s Spreader
	var counts [3]int
	for range 30 {
		counts[s.Partition(&driver.Record{Shard: driver.AnyShard}, 3)]++
		if p := s.Partition(&driver.Record{Shard: 2}, 3); p != 2 {
			t.Fatalf("shard 2 went to partition %d", p)
		}
	}
	if counts != [3]int{10, 10, 10} {
		t.Errorf("spread as %v", counts)
	}
}
