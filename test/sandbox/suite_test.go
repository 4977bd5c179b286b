package sandbox_test

import (
	"testing"

	"muster.dev/muster/test/harness"
)

func TestSandbox(t *testing.T) { harness.Run(t, "sandbox") }
