package program

import (
	"context"
	"io"
	"log/slog"
	"runtime"
	"strings"

	"github.com/go-logr/logr"
)

func newLogger(out io.Writer, verbosity int) logr.Logger {
	var handler slog.Handler = slog.NewTextHandler(out, &slog.HandlerOptions{Level: slog.Level(-verbosity)})
	if verbosity == 0 {
		handler = quiet{handler}
	}
	return logr.FromSlogHandler(handler)
}

// quiet drops controller-runtime's account of each watch and worker that it starts and stops, and keeps its errors.
// It goes by the caller, because Muster's controllers log through loggers that controller-runtime hands them.
type quiet struct{ slog.Handler }

func (q quiet) Handle(ctx context.Context, record slog.Record) error {
	caller, _ := runtime.CallersFrames([]uintptr{record.PC}).Next()
	if record.Level <= slog.LevelInfo && strings.HasPrefix(caller.Function, "sigs.k8s.io/controller-runtime/") {
		return nil
	}
	return q.Handler.Handle(ctx, record)
}

func (q quiet) WithAttrs(attrs []slog.Attr) slog.Handler { return quiet{q.Handler.WithAttrs(attrs)} }

func (q quiet) WithGroup(name string) slog.Handler { return quiet{q.Handler.WithGroup(name)} }
