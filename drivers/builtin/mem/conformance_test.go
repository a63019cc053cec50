package mem_test

import (
	"testing"

	"github.com/ferry/ferry/core/conformance"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
)

func TestConformance(t *testing.T) {
	conformance.Test(t, conformance.Target{URL: "mem://conformance"})
}
