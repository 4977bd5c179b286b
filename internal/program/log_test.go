package program

import (
	"bytes"
	"context"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func TestOnlyAVerboseLogNarratesControllers(t *testing.T) {
	for verbosity := range 2 {
		var out bytes.Buffer
		logger := newLogger(&out, verbosity).WithValues("key", "value")
		idle, err := controller.NewUnmanaged("idle", controller.Options{Logger: logger, Reconciler: reconcile.Func(nil), SkipNameValidation: new(true)})
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if err := idle.Start(ctx); err != nil {
			t.Fatal(err)
		}
		logger.Info("Ours")
		if text := out.String(); !strings.Contains(text, "Ours") || strings.Contains(text, "Starting") != (verbosity > 0) {
			t.Errorf("at verbosity %d the log is:\n%s", verbosity, text)
		}
	}
}
