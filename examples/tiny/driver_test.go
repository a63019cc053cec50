package tiny_test

import (
	"testing"

	"github.com/ferry/ferry/core/conformance"
	_ "github.com/ferry/ferry/examples/tiny"
)

func TestConformance(t *testing.T) {
	conformance.Test(t, conformance.Target{URL: "tiny://", Parallel: 32})
}
