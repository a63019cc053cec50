package suite

import (
	"os"
	"os/exec"
	"testing"
)

// sameDemo checks that "make demo" prints the same on a broker as on the built-in one.
func sameDemo(t *testing.T, url string) {
	t.Helper()
	if got, want := demo(t, url), demo(t, ""); got != want {
		t.Errorf("the demo printed\n%s\nbut on the built-in broker\n%s", got, want)
	}
}

func demo(t *testing.T, url string) string {
	t.Helper()
	// Each test package is a folder of the integration module.
	command := exec.CommandContext(t.Context(), "make", "--no-print-directory", "-C", "../..", "demo")
	command.Env = append(os.Environ(), "FERRY_URL="+url)
	command.Stderr = t.Output()
	printed, err := command.Output()
	if err != nil {
		t.Fatalf("make demo: %v, after printing\n%s", err, printed)
	}
	return string(printed)
}
