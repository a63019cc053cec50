//go:build portrait

package console

import (
	"testing"

	"github.com/chromedp/chromedp"
)

// TestPortrait takes the picture for the docs, once a minute of the order
// pipeline has filled the charts.
func TestPortrait(t *testing.T) {
	t.Setenv("FERRY_SCREENSHOTS", "../../docs")
	s := newSession(t)
	s.play("orders")
	s.do(chromedp.EmulateViewport(1360, 760), chromedp.Navigate(s.link))
	s.click(row("topic:orders:billing") + " th a")
	for _, width := range []string{"50", "95"} {
		s.await(`$(".chart .line.in")?.getBBox().width > ` + width)
	}
	s.click(`.tabs [href$="/dead"]`)
	s.click(".letter:nth-child(2) input")
	s.click(".letter:nth-child(3) input")
	s.snap("console")
}
