package file_test

import (
	"testing"

	"github.com/ferry/ferry/core/conformance"
	_ "github.com/ferry/ferry/drivers/builtin/file"
)

func TestConformance(t *testing.T) {
	conformance.Test(t, conformance.Target{URL: "file://" + t.TempDir()})
}
