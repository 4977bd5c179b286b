package worker

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
)

// isLoaded is false for a module that is built into the kernel, which has a directory but no initstate.
func (n *node) isLoaded(name string) bool {
	_, err := os.Stat(n.path("/sys/module", name, "initstate"))
	return err == nil
}

type likeness int

const (
	unknownBuild likeness = iota
	sameBuild
	otherBuild
)

// compareBuild looks in a file for the build ID of the loaded module of the same name. It cannot tell for a
// compressed file, or a module without a build ID.
func (n *node) compareBuild(file string) likeness {
	if !strings.HasSuffix(file, ".ko") {
		return unknownBuild
	}
	note, err := os.ReadFile(n.path("/sys/module", nameOf(file), "notes/.note.gnu.build-id"))
	if err != nil {
		return unknownBuild
	}
	module, err := os.ReadFile(n.path(file))
	if err != nil {
		return unknownBuild
	}
	if bytes.Contains(module, note) {
		return sameBuild
	}
	return otherBuild
}

// checkParameters compares the job's parameters with those that a loaded module shows. Not all are shown.
func (n *node) checkParameters(name string) error {
	for _, parameter := range n.Config.Modprobe.Parameters {
		key, wanted, hasValue := strings.Cut(parameter, "=")
		if !hasValue {
			wanted = "Y"
		}
		shown, err := os.ReadFile(n.path("/sys/module", name, "parameters", kmmv1.KernelName(key)))
		if actual := strings.TrimSpace(string(shown)); err == nil && !sameValue(wanted, actual) {
			return fmt.Errorf("with %s=%s", key, actual)
		}
	}
	return nil
}

// sameValue allows for the kernel's own way of printing numbers, booleans and arrays.
func sameValue(wanted, actual string) bool {
	return slices.EqualFunc(strings.Split(strings.Trim(wanted, `"`), ","), strings.Split(actual, ","), func(wanted, actual string) bool {
		switch actual {
		case wanted:
			return true
		case "Y":
			return slices.Contains([]string{"1", "y", "yes", "on", "true"}, strings.ToLower(wanted))
		case "N":
			return slices.Contains([]string{"0", "n", "no", "off", "false"}, strings.ToLower(wanted))
		}
		number, err := strconv.ParseInt(wanted, 0, 64)
		return err == nil && strconv.FormatInt(number, 10) == actual
	})
}
