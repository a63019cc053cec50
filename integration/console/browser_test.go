package console

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// patience bounds one step, on a busy machine.
const patience = 60 * time.Second

// A session is a tab that shows the console of a stage, a program that plays
// scenes on mem://. It fails the test if the page complains or asks anything of
// another address.
type session struct {
	*testing.T
	tab        context.Context
	base, link string
	cues       io.Writer
	answers    *bufio.Scanner

	mu         sync.Mutex
	complaints []string
	requests   []string
}

func newSession(t *testing.T) *session {
	s := &session{T: t}
	chromium, err := exec.LookPath(cmp.Or(os.Getenv("FERRY_CHROMIUM"), "chromium"))
	if err != nil {
		t.Fatalf("%v; install Chromium (.ci/chromium.sh), or name it in FERRY_CHROMIUM", err)
	}
	s.startStage()

	// chromedp turns the sandbox off for root alone.
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(stop)
	tab, closeTab := chromedp.NewContext(allocator, chromedp.WithListener(s.observe))
	t.Cleanup(closeTab)
	s.tab = tab
	s.must(chromedp.Do(tab, chromedp.EmulateViewport(1360, 800)))
	t.Cleanup(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, complaint := range s.complaints {
			t.Error("the page complained:", complaint)
		}
		for _, url := range s.requests {
			if !strings.HasPrefix(url, s.base) {
				t.Error("the page asked for", url)
			}
		}
	})
	return s
}

func (s *session) startStage() {
	program := filepath.Join(s.TempDir(), "stage")
	build := exec.Command("go", "build", "-o", program, "./cmd/ferry/internal/console/stage")
	build.Dir, build.Stderr = "../..", os.Stderr
	s.must(build.Run())

	stage := exec.Command(program)
	stage.Stderr = os.Stderr
	cues, err := stage.StdinPipe()
	s.must(err)
	answers, err := stage.StdoutPipe()
	s.must(err)
	s.must(stage.Start())
	s.Cleanup(func() {
		s.must(cues.Close())
		s.must(stage.Wait())
	})
	s.cues, s.answers = cues, bufio.NewScanner(answers)
	if !s.answers.Scan() {
		s.Fatal("the stage printed no link")
	}
	s.link = s.answers.Text()
	s.base, _, _ = strings.Cut(s.link, "#")
}

func (s *session) observe(event any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		s.requests = append(s.requests, e.Request.URL)
	case *log.EventEntryAdded:
		if e.Entry.Level == log.EntryLevelError || e.Entry.Level == log.EntryLevelWarning {
			s.complaints = append(s.complaints, e.Entry.Text+" "+e.Entry.URL)
		}
	case *runtime.EventExceptionThrown:
		s.complaints = append(s.complaints, (&chromedp.ExceptionError{ExceptionDetails: e.ExceptionDetails}).Error())
	case *runtime.EventConsoleAPICalled:
		s.complaints = append(s.complaints, fmt.Sprint("console.", e.Type))
	}
}

// excuse takes back the one complaint that a step was meant to cause.
func (s *session) excuse(text string) {
	s.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		s.mu.Lock()
		i := slices.IndexFunc(s.complaints, func(c string) bool { return strings.Contains(c, text) })
		if i >= 0 {
			s.complaints = slices.Delete(s.complaints, i, i+1)
		}
		s.mu.Unlock()
		if i >= 0 {
			return
		}
	}
	s.Fatalf("the browser did not report %q", text)
}

func (s *session) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *session) play(scene string) {
	s.Helper()
	if _, err := fmt.Fprintln(s.cues, scene); err != nil || !s.answers.Scan() {
		s.Fatalf("the stage did not play %s: %v", scene, err)
	}
}

func get[T any](s *session, action chromedp.Action[T]) T {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.tab, patience)
	defer cancel()
	v, err := chromedp.Run(ctx, action)
	s.must(err)
	return v
}

func (s *session) do(steps ...chromedp.Action[chromedp.Void]) {
	s.Helper()
	get(s, chromedp.Steps(steps...))
}

// await waits for a JavaScript condition, in which $ finds one element and $$ all.
func (s *session) await(condition string) {
	s.Helper()
	script := "(($, $$) => Boolean(" + condition + "))(q => document.querySelector(q), q => [...document.querySelectorAll(q)])"
	for deadline := time.Now().Add(patience); !get(s, chromedp.Evaluate[bool](script)); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("never true: %s\nThe page says:\n%.3000s", condition, get(s, chromedp.Evaluate[string]("document.body.innerText")))
		}
	}
}

// see waits until some visible element that matches the selector contains the text.
func (s *session) see(selector, text string) {
	s.Helper()
	s.await(fmt.Sprintf("$$(%q).some(e => e.checkVisibility() && e.textContent.includes(%q))", selector, text))
}

// reads waits until the first element that matches the selector has exactly the text.
func (s *session) reads(selector, text string) {
	s.Helper()
	s.await(fmt.Sprintf("$(%q)?.textContent === %q", selector, text))
}

func (s *session) count(selector string, n int) {
	s.Helper()
	s.await(fmt.Sprintf("$$(%q).length === %d", selector, n))
}

func (s *session) click(selector string) {
	s.Helper()
	s.await(fmt.Sprintf("$(%[1]q)?.checkVisibility() && !$(%[1]q).disabled", selector))
	s.do(chromedp.Click(chromedp.CSS(selector)))
}

// fill replaces a field's text, as typing would.
func (s *session) fill(selector, text string) {
	s.Helper()
	s.await(fmt.Sprintf(`$(%[1]q)?.checkVisibility() && ($(%[1]q).focus(), $(%[1]q).value = %[2]q, $(%[1]q).dispatchEvent(new Event("input")))`, selector, text))
}

func (s *session) press(keys string) {
	s.Helper()
	s.do(chromedp.KeyEvent(keys))
}

func (s *session) prefer(scheme string) {
	s.Helper()
	_, err := chromedp.Call(s.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	s.must(err)
}

// snap saves a screenshot, if FERRY_SCREENSHOTS names a folder.
func (s *session) snap(name string) {
	s.Helper()
	if folder := os.Getenv("FERRY_SCREENSHOTS"); folder != "" {
		s.must(os.WriteFile(filepath.Join(folder, name+".png"), get(s, chromedp.CaptureScreenshot()), 0o644))
	}
}

func row(name string) string { return fmt.Sprintf("tr[data-name=%q]", name) }
