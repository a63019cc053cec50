package console

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

const markup = `<img src=x onerror="window.injected=1"><script>window.injected=1</script>`

// TestConsole is one visit, and each step builds on those before it.
func TestConsole(t *testing.T) {
	s := newSession(t)
	for _, step := range []struct {
		name string
		run  func(*session)
	}{
		{"token", token}, {"send and peek", sendAndPeek}, {"hostile text", hostileText}, {"redrive and purge", redriveAndPurge},
		{"live tail", liveTail}, {"rates", rates}, {"themes", themes}, {"narrow screen", narrowScreen},
		{"broker down", brokerDown}, {"unknown figures", unknownFigures}, {"a thousand groups", thousandGroups},
	} {
		passed := t.Run(step.name, func(t *testing.T) {
			s.T = t
			step.run(s)
		})
		if s.T = t; !passed {
			return
		}
	}
}

func token(s *session) {
	s.do(chromedp.Navigate(s.base))
	s.see("#login", "needs its token")
	s.press("wrong" + kb.Enter)
	s.see("#login-error", "refused")
	s.excuse("401")
	s.snap("login")

	_, token, _ := strings.Cut(s.link, "=")
	s.press(token + kb.Enter)
	s.see("#list-state", "No topics or queues yet")
	s.await("(sessionStorage.clear(), true)")

	s.do(chromedp.Navigate("about:blank"), chromedp.Navigate(s.link))
	s.reads("#status", "Connected")
	s.reads("#backend", "mem://")
	s.await(fmt.Sprintf("location.href === %q", s.base))
	s.do(chromedp.Reload())
	s.see("#list-state", "No topics or queues yet")
	s.snap("empty")
}

func sendAndPeek(s *session) {
	s.click("#send-open")
	s.fill("[name=to]", "queue:no spaces")
	s.click("#send-submit")
	s.see("#send-result.error", "no spaces")
	s.excuse("400")

	s.fill("[name=to]", "queue:jobs")
	s.see("#send-hint", "does not exist yet")
	s.fill("[name=headers]", "region: eu\nnonsense")
	s.click("#send-submit")
	s.see("#send-result.error", "Line 2")

	s.fill("[name=key]", "job-1")
	s.fill("[name=subject]", "jobs.resize")
	s.fill("[name=headers]", "link: http://example.test/a")
	s.fill("[name=body]", "größe 5")
	s.click("#send-submit")
	s.see("#send-result.good", "Stored")
	s.snap("send")
	s.press(kb.Escape)

	s.reads(row("queue:jobs")+" td.backlog", "1")
	s.reads(row("queue:jobs")+" .consumers", "none")
	s.click(row("queue:jobs") + " td.backlog")
	s.click("#peek")
	s.reads("#peek-note", "1 message waiting.")
	s.click(".message summary")
	s.reads(".contents pre", "größe 5")
	for _, value := range []string{"job-1", "jobs.resize", "http://example.test/a"} {
		s.see(".contents dd", value)
	}
}

// awkwardMessagesAreText opens the four messages of the scene "hostile".
func awkwardMessagesAreText(s *session) {
	s.count(".message", 4)
	s.await(`$$(".message details").map(d => d.open = true)`)
	s.count(".contents", 4)
	for _, selector := range []string{".key", ".preview", "dt", "dd", "pre"} {
		s.see(".message "+selector, markup)
	}
	s.see("pre", `bell\x07 escape\x1b[2J reversed\u{202e} latin\xe9 literal\x07`)
	s.await(`$$("pre .escape").filter(e => e.textContent === "\\x07").length === 1`)
	s.see("dd .escape", `\xff\x00`)
	s.see(".contents", "Cut short: the body has 1,000,000 bytes")
	s.see("pre", "\"id\": 12345678901234567890,\n  \"note\": \"a, b: {c}\"")
	s.await(`!window.injected && !$("main img, main script") && $("#detail").textContent.length < 20000`)
	s.await(`$("#detail").scrollWidth <= $("#detail").clientWidth`)
}

func hostileText(s *session) {
	s.play("hostile")
	s.click(row("queue:uploads") + " .dead a")
	s.see(".letter .reason", markup)
	s.see(".letter .tag", "1 attempt")
	awkwardMessagesAreText(s)
	s.snap("hostile")
}

func redriveAndPurge(s *session) {
	s.click("#purge")
	s.see("#confirm", "cannot be undone")
	s.snap("confirm")
	s.press(kb.Enter) // Cancel has the focus.
	s.click("#redrive-all")
	s.press(kb.Escape)
	s.click("#dead-refresh")
	s.see("#dead-note", "4 dead letters")

	// Two of the IDs differ only in a byte that is not UTF-8.
	s.click(`[aria-label*="xff"]`)
	s.click("#redrive-chosen")
	s.see("#confirm", "1 dead letter back to uploads")
	s.click("#confirm-yes")
	s.reads("#dead-result", "Redrove 1 message.")
	s.count(".letter", 3)
	s.count(`[aria-label*="xfe"]`, 1)

	s.click("#choose-all")
	s.reads("#redrive-chosen", "Redrive 3 chosen")
	s.click("#redrive-all")
	s.click("#confirm-yes")
	s.reads("#dead-result", "Redrove 3 messages.")
	s.reads("#dead-note", "No dead letters.")
	s.reads(row("queue:uploads")+" td.backlog", "4")

	s.play("hostile")
	s.click("#dead-refresh")
	s.count(".letter", 4)
	s.click("#purge")
	s.click("#confirm-yes")
	s.reads("#dead-result", "Purged.")
	s.reads("#dead-note", "No dead letters.")
}

func liveTail(s *session) {
	s.click(row("topic:forms") + " a")
	s.fill("[name=where]", "total >")
	s.press(kb.Enter)
	s.await(`$("#tail-note.error")`)
	s.excuse("400")

	s.fill("[name=where]", "")
	s.click("#tail-toggle")
	s.see("#tail-note", "Listening")
	s.play("hostile")
	awkwardMessagesAreText(s)
	s.see("#tail-note", "Held while a message is open")
	// The group has all three rounds, so the tail took nothing from it.
	s.reads(row("topic:forms:archive")+" td.backlog", "12")

	s.play("hostile")
	s.see("#tail-note", "8 messages")
	s.count(".message", 4)
	s.await(`$$(".message details").map(d => d.open = false)`)
	s.count(".message", 8)
	s.play("flood")
	s.reads(".message .preview", "flood 5000")
	s.see("#tail-note", "not shown")
	s.await(`$$(".message").length <= 200`)
	s.click("#tail-toggle")
	s.reads("#tail-note", "Stopped.")
}

func rates(s *session) {
	s.play("orders")
	s.click(row("topic:orders:vat-report") + " th a")
	s.await(`$("[name=subjects]")?.value === "eu.#"`)
	s.click("#tail-toggle")
	s.await(`$$(".subject").length > 10 && $$(".subject").every(e => e.textContent === "eu.order.placed")`)
	s.reads(row("topic:orders:inventory")+" .consumers", "2")
	s.await(`parseFloat($(".legend .in b").textContent) > 0 && parseFloat($(".legend .out b").textContent) > 0`)
	s.await(`$(".chart .line.in")?.getTotalLength() > 0 && $(".chart .line.backlog")?.getTotalLength() > 0`)
	s.snap("tail")

	s.fill("#order", "unattended")
	s.reads("#rows th a", "forms / archive")
	s.count(row("topic:orders:billing"), 0)
	s.fill("#order", "name")
}

func themes(s *session) {
	const dark = `getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128`
	s.prefer("dark")
	s.await(dark)
	s.snap("dark")
	s.click("#theme")
	s.await("!(" + dark + ")")
	s.prefer("light")
	s.click("#theme")
	s.await(dark)
	s.click("#theme")
	s.await("!(" + dark + ")")
}

func narrowScreen(s *session) {
	const fits = `document.documentElement.scrollWidth <= innerWidth && $$(".panes > *").every(p => p.scrollWidth <= p.clientWidth)`
	s.do(chromedp.EmulateViewport(360, 740))
	s.await(`!$("#filter").checkVisibility() && ` + fits)
	s.snap("narrow-detail")
	s.click(".back")
	s.await(`$("#filter").checkVisibility() && document.activeElement.textContent.includes("vat-report") && ` + fits)
	s.snap("narrow-list")
	s.do(chromedp.EmulateViewport(1360, 800))
	s.click(row("topic:orders:billing") + " th a")
}

func brokerDown(s *session) {
	s.play("down")
	s.reads("#status", "Broker down")
	s.see("#problem", "connection refused")
	s.see(".stale table", "billing")
	s.snap("down")
	s.play("up")
	s.reads("#status", "Connected")
	s.reads("#problem", "")
	// The line is broken where there were no samples.
	s.await(`$(".chart .line.backlog").getAttribute("d").match(/M/g).length > 1`)
}

func unknownFigures(s *session) {
	s.play("unknown")
	for _, column := range []string{".rate", ".backlog", ".consumers"} {
		s.reads(row("topic:orders:billing")+" td"+column, "unknown")
	}
	s.reads(row("queue:uploads")+" .dead", "unknown")
	s.count("#totals .unknown", 4)
	s.count(".legend .unknown", 3)
	s.snap("unknown")
}

func thousandGroups(s *session) {
	s.play("crowd")
	s.press("/tenants")
	s.reads("#range", "1–100 of 1,001")
	s.count("#rows tr", 100)
	s.click("#next")
	s.reads("#rows th a", "tenants / tenant-100")
	s.snap("crowd")

	s.fill("#filter", "no such name")
	s.see("#list-state", "Nothing matches")
	s.fill("#filter", "tenant-777")
	s.press(kb.ArrowDown + kb.Enter)
	s.see("#detail h2", "tenants / tenant-777")
}
