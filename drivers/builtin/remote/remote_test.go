package remote_test

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/conformance"
	"github.com/ferry/ferry/drivers/builtin/internal/servertest"
	_ "github.com/ferry/ferry/drivers/builtin/remote"
	"github.com/ferry/ferry/drivers/builtin/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// TestEveryCall runs quick cases that between them use the whole protocol.
// The whole suite runs on the real binary, in integration/builtin.
func TestEveryCall(t *testing.T) {
	target := conformance.Target{URL: "ferry://" + servertest.Start(t, server.Options{}).Addr().String()}
	quick := regexp.MustCompile("^(admin|capability|fields|sources|topology)/")
	report, err := conformance.Run(t.Context(), target, conformance.RunOptions{Match: quick})
	if err != nil {
		t.Fatal(err)
	}
	for _, result := range report.With(conformance.Failed) {
		t.Errorf("%s: %v\n%s", result.Case, result.Details, result.Log)
	}
}

func TestMistakesInTheURL(t *testing.T) {
	address := servertest.Start(t, server.Options{}).Addr().String()
	for rest, want := range map[string]string{
		"user:password@" + address:      "option token",
		address + "/shop":               "option namespace",
		address + "?session_timeout=2m": "at most 1m",
		address + "?token=a+b":          "%2B",
	} {
		_, err := core.Open(t.Context(), "ferry://"+rest)
		if !errors.Is(err, core.ErrInvalid) && !errors.Is(err, core.ErrRefused) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", rest, err, want)
		}
	}
}
