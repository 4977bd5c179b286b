package worker

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	kmmv1 "muster.dev/muster/api/kmm/v1beta1"
	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
)

const imageModules = FilesDir + "/opt/lib/modules/6.1/"

// fakeNode is a node whose /proc and /sys are plain files, and whose image has nic, which needs core.
// `make test-node` runs the same code with the real modprobe and kernel.
type fakeNode struct {
	node
	g Gomega
	// calls are those that may change the kernel.
	calls []string
	// refusal is modprobe's answer once it has inserted core.
	refusal error
}

func newFakeNode(t *testing.T) *fakeNode {
	t.Helper()
	f := &fakeNode{g: NewWithT(t)}
	f.node = node{root: t.TempDir(), modprobe: f.call, Job: &Job{
		Action: spokev1.ActionLoad, BootID: "boot", Kernel: "6.1", FirmwareDir: "/var/lib/firmware",
		Config: spokev1.ModuleConfig{Image: "nic:1", Modprobe: kmmv1.Modprobe{ModuleName: "nic", DirName: "/opt"}},
	}}
	f.write("/proc/sys/kernel/random/boot_id", "boot\n")
	f.write(imageModules+"core.ko", "ELF core-build")
	f.write(imageModules+"nic.ko", "ELF nic-build")
	f.write(FilesDir+"/fw/nic/a.bin", "a")
	f.write(FilesDir+"/fw/nic/b.bin", "b")
	f.write(FirmwareClassDir+"/path", "\n")
	return f
}

func (f *fakeNode) write(name, text string) {
	f.g.Expect(os.MkdirAll(filepath.Dir(f.path(name)), 0o750)).To(Succeed())
	f.g.Expect(os.WriteFile(f.path(name), []byte(text), 0o600)).To(Succeed())
}

func (f *fakeNode) read(name string) string {
	text, _ := os.ReadFile(f.path(name)) // A missing file reads as empty.
	return string(text)
}

func (f *fakeNode) preload(name, build string, parameters ...string) {
	f.write("/sys/module/"+name+"/initstate", "live\n")
	f.write("/sys/module/"+name+"/notes/.note.gnu.build-id", build)
	for _, parameter := range parameters {
		key, value, _ := strings.Cut(parameter, "=")
		f.write("/sys/module/"+name+"/parameters/"+key, value+"\n")
	}
}

func (f *fakeNode) call(_ context.Context, args ...string) (string, error) {
	if args[0] == "--show-depends" {
		if !slices.Contains(args, "nic") && !slices.Contains(args, "eth-alias") {
			return "", errors.New("modprobe: FATAL: Module not found")
		}
		return "insmod " + imageModules + "core.ko \ninsmod " + imageModules + "nic.ko x=1\n", nil
	}
	f.calls = append(f.calls, strings.Join(args, "|"))
	switch {
	case slices.Contains(args, "--dry-run"):
	case args[0] == "-rv":
		for _, name := range args[slices.Index(args, "--")+1:] {
			f.g.Expect(os.RemoveAll(f.path("/sys/module", name))).To(Succeed())
		}
	default:
		if f.preload("core", "core-build"); f.refusal != nil {
			return "", f.refusal
		}
		f.preload("nic", "nic-build")
	}
	return "", nil
}

func TestModprobeStep(t *testing.T) {
	const load = "-v|-d|/tmp/opt|--|nic"
	for name, test := range map[string]struct {
		arrange func(f *fakeNode, spec *kmmv1.Modprobe)
		calls   []string
		err     string
		files   map[string]string
	}{
		"each of a user's words is one argument": {
			arrange: func(_ *fakeNode, spec *kmmv1.Modprobe) {
				spec.Args, spec.Parameters = &kmmv1.ModprobeArgs{Load: []string{"--force"}}, []string{"a=$(id); b", "-r"}
			},
			calls: []string{"-v|-d|/tmp/opt|--force|--|nic|a=$(id); b|-r"},
		},
		"rawArgs replace every argument": {
			arrange: func(_ *fakeNode, spec *kmmv1.Modprobe) {
				*spec = kmmv1.Modprobe{Parameters: []string{"a=1"}, RawArgs: &kmmv1.ModprobeArgs{Load: []string{"-d", "/tmp/opt", "nic"}}}
			},
			calls: []string{"-d|/tmp/opt|nic"},
		},
		"an alias is verified by the module it stands for": {
			arrange: func(_ *fakeNode, spec *kmmv1.Modprobe) { spec.ModuleName = "eth-alias" },
			calls:   []string{"-v|-d|/tmp/opt|--|eth-alias"},
		},
		"a check touches nothing": {
			arrange: func(f *fakeNode, _ *kmmv1.Modprobe) {
				f.Action, f.Config.InTreeModulesToRemove = spokev1.ActionCheck, []string{"old"}
				f.preload("old", "")
			},
		},
		"a missing module is found out before an in-tree one is removed": {
			arrange: func(f *fakeNode, spec *kmmv1.Modprobe) {
				spec.ModuleName, f.Config.InTreeModulesToRemove = "typo", []string{"old"}
				f.preload("old", "")
			},
			err: "Module not found",
		},
		"so is a missing file": {
			arrange: func(f *fakeNode, _ *kmmv1.Modprobe) {
				f.g.Expect(os.Remove(f.path(imageModules, "core.ko"))).To(Succeed())
			},
			err: "names a missing file",
		},
		"and a missing member of the loading order": {
			arrange: func(_ *fakeNode, spec *kmmv1.Modprobe) { spec.ModulesLoadingOrder = []string{"nic", "typo"} },
			err:     "module typo of modulesLoadingOrder is not in /opt/lib/modules/6.1",
		},
		"the loading order becomes soft dependencies": {
			arrange: func(_ *fakeNode, spec *kmmv1.Modprobe) { spec.ModulesLoadingOrder = []string{"nic", "core"} },
			calls:   []string{load}, files: map[string]string{configPath: "softdep nic pre: core\n"},
		},
		"only in-tree modules that are loaded are removed": {
			arrange: func(f *fakeNode, _ *kmmv1.Modprobe) {
				f.Config.InTreeModulesToRemove = []string{"old-nic", "absent", "nic"}
				f.preload("old_nic", "")
				f.preload("nic", "in-tree-build")
			},
			calls: []string{"-rv|--|old_nic|nic", load},
		},
		"the replacement of an in-tree module is not itself removed": {
			arrange: func(f *fakeNode, _ *kmmv1.Modprobe) {
				f.Config.InTreeModulesToRemove = []string{"nic"}
				f.preload("nic", "nic-build")
			},
			calls: []string{load},
		},
		"the same module, already loaded, is taken over": {
			arrange: func(f *fakeNode, spec *kmmv1.Modprobe) {
				spec.Parameters = []string{"fast", "rx-size=0x10", "ports=1,2", "quiet=0", "hidden=1"}
				f.preload("nic", "nic-build", "fast=Y", "rx_size=16", "ports=1,2", "quiet=N")
			},
			calls: []string{load + "|fast|rx-size=0x10|ports=1,2|quiet=0|hidden=1"},
		},
		"another build that is loaded is no success": {
			arrange: func(f *fakeNode, _ *kmmv1.Modprobe) { f.preload("nic", "in-tree-build") },
			err:     "module nic is already loaded from another build; to replace it, list it in inTreeModulesToRemove",
		},
		"nor are other parameters": {
			arrange: func(f *fakeNode, spec *kmmv1.Modprobe) {
				spec.Parameters = []string{"queues=4"}
				f.preload("nic", "nic-build", "queues=2")
			},
			err: "already loaded with queues=2",
		},
		"nor is a modprobe that does nothing": {
			arrange: func(_ *fakeNode, spec *kmmv1.Modprobe) { spec.Args = &kmmv1.ModprobeArgs{Load: []string{"--dry-run"}} },
			calls:   []string{"-v|-d|/tmp/opt|--dry-run|--|nic"}, err: "module nic is not in the kernel",
		},
		"a failed load takes its dependencies and firmware back": {
			arrange: func(f *fakeNode, spec *kmmv1.Modprobe) {
				spec.FirmwarePath, f.refusal = "/fw", errors.New("Invalid argument")
			},
			calls: []string{load, "-rv|-d|/tmp/opt|--|core"}, err: "Invalid argument",
			files: map[string]string{NodeFirmwareDir + "/nic/a.bin": ""},
		},
		"firmware is put where the kernel looks": {
			arrange: func(_ *fakeNode, spec *kmmv1.Modprobe) { spec.FirmwarePath = "/fw" },
			calls:   []string{load},
			files:   map[string]string{NodeFirmwareDir + "/nic/a.bin": "a", FirmwareClassDir + "/path": "/var/lib/firmware"},
		},
		"someone else's firmware path is not taken from them": {
			arrange: func(f *fakeNode, spec *kmmv1.Modprobe) {
				spec.FirmwarePath = "/fw"
				f.write(FirmwareClassDir+"/path", "/run/theirs\n")
			},
			err: "--firmware-dir=/run/theirs", files: map[string]string{FirmwareClassDir + "/path": "/run/theirs\n"},
		},
		"an unload removes the whole order, and only its own firmware": {
			arrange: func(f *fakeNode, spec *kmmv1.Modprobe) {
				f.Action, spec.FirmwarePath, spec.ModulesLoadingOrder = spokev1.ActionUnload, "/fw", []string{"nic", "core"}
				f.preload("nic", "nic-build")
				f.write(NodeFirmwareDir+"/nic/a.bin", "a")
				f.write(NodeFirmwareDir+"/nic/b.bin", "replaced")
			},
			calls: []string{"-rv|-d|/tmp/opt|--|nic|core"},
			files: map[string]string{NodeFirmwareDir + "/nic/a.bin": "", NodeFirmwareDir + "/nic/b.bin": "replaced"},
		},
		"a job for an earlier boot does nothing": {
			arrange: func(f *fakeNode, _ *kmmv1.Modprobe) { f.BootID = "earlier" },
			err:     "the node has rebooted",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFakeNode(t)
			test.arrange(f, &f.Config.Modprobe)
			if err := f.run(t.Context()); test.err == "" {
				f.g.Expect(err).NotTo(HaveOccurred())
			} else {
				f.g.Expect(err).To(MatchError(ContainSubstring(test.err)))
			}
			f.g.Expect(f.calls).To(Equal(test.calls))
			for file, text := range test.files {
				f.g.Expect(f.read(file)).To(Equal(text), file)
			}
		})
	}
}

func TestFetch(t *testing.T) {
	f := newFakeNode(t)
	image, target := f.path(FilesDir), t.TempDir()
	f.write(FilesDir+"/opt/lib/modules/6.2/nic.ko", "for another kernel")
	f.g.Expect(os.Symlink("/host/lib/modules/6.1", f.path(imageModules, "host"))).To(Succeed())
	f.Config.Modprobe.FirmwarePath = "../../fw"

	f.g.Expect(fetch(f.Job, image, target)).To(Succeed())
	f.g.Expect(os.ReadFile(target + "/opt/lib/modules/6.1/nic.ko")).To(BeEquivalentTo("ELF nic-build"))
	f.g.Expect(os.Readlink(target + "/opt/lib/modules/6.1/host")).To(Equal("/host/lib/modules/6.1"))
	f.g.Expect(target + "/fw/nic/a.bin").To(BeARegularFile())
	f.g.Expect(target + "/opt/lib/modules/6.2").NotTo(BeAnExistingFile())

	f.Kernel = "6.3"
	f.g.Expect(fetch(f.Job, image, target)).To(MatchError("image nic:1 has no directory /opt/lib/modules/6.3"))
}

func FuzzInsertedFiles(f *testing.F) {
	f.Add("insmod /a/core.ko \nbuiltin loop\ninstall /bin/true\ninsmod /a/core.ko\ninsmod /a/snd-pcm.ko.xz a=1\ninsmod\n")
	f.Fuzz(func(t *testing.T, output string) {
		files := insertedFiles(output)
		for i, file := range files {
			if !strings.Contains(output, file) || slices.Index(files, file) != i || strings.ContainsAny(nameOf(file), "-. ") {
				t.Errorf("file %q of %q", file, files)
			}
		}
	})
}

func FuzzSameValue(f *testing.F) {
	f.Add("1,0x2,Y")
	f.Fuzz(func(t *testing.T, value string) {
		if !strings.Contains(value, `"`) && (!sameValue(value, value) || sameValue(value, value+",1")) {
			t.Errorf("%q", value)
		}
	})
}
