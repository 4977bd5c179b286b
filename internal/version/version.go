// Package version says which build of Muster this is.
package version

import "runtime/debug"

// stamped is set by the linker in `make build` and `make dist`.
var stamped string

// String is the release, or else the module version that the Go tool recorded.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && stamped == "" {
		return info.Main.Version
	}
	return stamped
}
