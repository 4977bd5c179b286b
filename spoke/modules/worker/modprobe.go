package worker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

// configPath is modprobe's only configuration. The image's own, with its install commands, is never read.
const configPath = FilesDir + "/.modprobe.conf"

// runModprobe returns modprobe's output, or an error in its own words. No shell is involved.
func runModprobe(ctx context.Context, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(ctx, "modprobe", args...)
	command.Env = append(os.Environ(), "MODPROBE_OPTIONS=-C "+configPath)
	command.Stdout, command.Stderr = io.MultiWriter(&stdout, os.Stdout), io.MultiWriter(&stderr, os.Stderr)
	if err := command.Run(); err != nil {
		return "", errors.New(cmp.Or(strings.TrimSpace(stderr.String()), "modprobe: "+err.Error()))
	}
	return stdout.String(), nil
}

// node does a job on the kernel whose /proc and /sys are beneath root.
type node struct {
	*Job
	root     string
	modprobe func(ctx context.Context, args ...string) (string, error)
}

func (n *node) path(elements ...string) string {
	return filepath.Join(n.root, filepath.Join(elements...))
}

func (n *node) run(ctx context.Context) error {
	boot, err := os.ReadFile(n.path("/proc/sys/kernel/random/boot_id"))
	if err != nil {
		return err
	}
	if strings.TrimSpace(string(boot)) != n.BootID {
		return errors.New("the node has rebooted since this worker was created")
	}
	if err := os.WriteFile(n.path(configPath), softDependencies(n.Config.Modprobe.ModulesLoadingOrder), 0o600); err != nil {
		return err
	}
	switch n.Action {
	case spokev1.ActionCheck:
		_, err := n.find(ctx)
		return err
	case spokev1.ActionLoad:
		return n.load(ctx)
	case spokev1.ActionUnload:
		return n.unload(ctx)
	}
	return fmt.Errorf("unknown action %q", n.Action)
}

func softDependencies(order []string) []byte {
	var config []byte
	for i := 1; i < len(order); i++ {
		config = fmt.Appendf(config, "softdep %s pre: %s\n", order[i-1], order[i])
	}
	return config
}

// moduleFiles are the files that a load inserts, in order.
type moduleFiles struct {
	all []string
	// named are those that the configuration names, its own module first. The rest are dependencies.
	named []string
}

// find asks modprobe, without touching the kernel, which files a load would insert. With rawArgs the module's
// name is not known, so it finds out only whether modprobe accepts them.
func (n *node) find(ctx context.Context) (moduleFiles, error) {
	spec := &n.Config.Modprobe
	output, err := n.modprobe(ctx, append([]string{"--show-depends"}, loadArguments(spec)...)...)
	if err != nil {
		return moduleFiles{}, err
	}
	files := moduleFiles{all: insertedFiles(output)}
	if spec.ModuleName == "" {
		return files, nil
	}
	if len(files.all) == 0 {
		return files, fmt.Errorf("module %s has no file to load: modprobe says %q", spec.ModuleName, strings.TrimSpace(output))
	}
	for i, name := range namedModules(spec) {
		at := slices.IndexFunc(files.all, func(file string) bool { return nameOf(file) == kmmv1.KernelName(name) })
		switch {
		case at >= 0:
			files.named = append(files.named, files.all[at])
		case i == 0: // An alias, whose module comes after its dependencies.
			files.named = append(files.named, files.all[len(files.all)-1])
		default: // modprobe passes over a soft dependency that it cannot find.
			return files, fmt.Errorf("module %s of modulesLoadingOrder is not in %s of image %s", name, n.modulesDir(), n.Config.Image)
		}
	}
	for _, file := range files.all {
		if _, err := os.Stat(n.path(file)); err != nil {
			return files, fmt.Errorf("modules.dep of image %s names a missing file: %w", n.Config.Image, err)
		}
	}
	return files, nil
}

func (n *node) load(ctx context.Context) error {
	files, err := n.find(ctx)
	if err != nil {
		return err
	}
	if err := n.makeWay(ctx, files); err != nil {
		return err
	}
	if err := n.installFirmware(); err != nil {
		return err
	}
	missing := slices.DeleteFunc(slices.Clone(files.all), func(file string) bool { return n.isLoaded(nameOf(file)) })
	if err = n.insert(ctx, files); err == nil {
		return nil
	}
	// Dependencies left behind would be in the way of the configuration that the node goes back to.
	for _, file := range slices.Backward(missing) {
		if n.isLoaded(nameOf(file)) {
			_, removal := n.modprobe(ctx, "-rv", "-d", baseDir(&n.Config.Modprobe), "--", nameOf(file))
			err = errors.Join(err, removal)
		}
	}
	if len(missing) == len(files.all) {
		err = errors.Join(err, n.removeFirmware())
	}
	return err
}

// makeWay removes the in-tree modules, and refuses to go on if the module is in the kernel in another form:
// modprobe would exit 0 and leave it so.
func (n *node) makeWay(ctx context.Context, files moduleFiles) error {
	var inTree []string
	for _, name := range n.Config.InTreeModulesToRemove {
		name = kmmv1.KernelName(name)
		// An in-tree module often has the name of its replacement, which an earlier worker may have loaded.
		replaced := slices.ContainsFunc(files.all, func(file string) bool {
			return nameOf(file) == name && n.compareBuild(file) == sameBuild && n.checkParameters(name) == nil
		})
		if n.isLoaded(name) && !replaced {
			inTree = append(inTree, name)
		}
	}
	if len(inTree) > 0 {
		if _, err := n.modprobe(ctx, append([]string{"-rv", "--"}, inTree...)...); err != nil {
			return fmt.Errorf("removing in-tree modules: %w", err)
		}
	}
	for i, file := range files.named {
		name := nameOf(file)
		if !n.isLoaded(name) {
			continue
		}
		var difference error
		if n.compareBuild(file) == otherBuild {
			difference = errors.New("from another build")
		} else if i == 0 {
			difference = n.checkParameters(name)
		}
		if difference != nil {
			return fmt.Errorf("module %s is already loaded %w; to replace it, list it in inTreeModulesToRemove", name, difference)
		}
	}
	return nil
}

func (n *node) insert(ctx context.Context, files moduleFiles) error {
	if _, err := n.modprobe(ctx, loadArguments(&n.Config.Modprobe)...); err != nil {
		return err
	}
	for _, file := range files.named {
		if !n.isLoaded(nameOf(file)) {
			return fmt.Errorf("modprobe succeeded, but module %s is not in the kernel", nameOf(file))
		}
	}
	return nil
}

func (n *node) unload(ctx context.Context) error {
	if _, err := n.modprobe(ctx, unloadArguments(&n.Config.Modprobe)...); err != nil {
		return err
	}
	if name := n.Config.Modprobe.ModuleName; name != "" && n.isLoaded(kmmv1.KernelName(name)) {
		return fmt.Errorf("modprobe succeeded, but module %s is still in the kernel", name)
	}
	return n.removeFirmware()
}

func baseDir(spec *kmmv1.Modprobe) string {
	return filepath.Join(FilesDir, filepath.Join("/", spec.DirName))
}

func namedModules(spec *kmmv1.Modprobe) []string {
	if len(spec.ModulesLoadingOrder) > 0 {
		return spec.ModulesLoadingOrder
	}
	return []string{spec.ModuleName}
}

func loadArguments(spec *kmmv1.Modprobe) []string {
	if spec.ModuleName == "" {
		return cmp.Or(spec.RawArgs, &kmmv1.ModprobeArgs{}).Load
	}
	args := cmp.Or(spec.Args, &kmmv1.ModprobeArgs{})
	return slices.Concat([]string{"-v", "-d", baseDir(spec)}, args.Load, []string{"--", spec.ModuleName}, spec.Parameters)
}

func unloadArguments(spec *kmmv1.Modprobe) []string {
	if spec.ModuleName == "" {
		return cmp.Or(spec.RawArgs, &kmmv1.ModprobeArgs{}).Unload
	}
	args := cmp.Or(spec.Args, &kmmv1.ModprobeArgs{})
	return slices.Concat([]string{"-rv", "-d", baseDir(spec)}, args.Unload, []string{"--"}, namedModules(spec))
}

// insertedFiles reads the output of modprobe --show-depends, which repeats a shared dependency.
func insertedFiles(output string) []string {
	var files []string
	seen := map[string]bool{}
	for line := range strings.Lines(output) {
		if words := strings.Fields(line); len(words) >= 2 && words[0] == "insmod" && !seen[words[1]] {
			files, seen[words[1]] = append(files, words[1]), true
		}
	}
	return files
}

// nameOf returns the kernel's name for the module in a file such as /x/snd-pcm.ko.xz.
func nameOf(file string) string {
	name, _, _ := strings.Cut(filepath.Base(file), ".")
	return kmmv1.KernelName(name)
}
