// Package worker is the program in a worker pod, which loads, unloads or only looks for a kernel module.
//
// A pod runs its three steps in three containers. Install copies this program out of the agent's image. Fetch
// runs that copy in the module's image, which therefore needs no shell or tools, and takes the module's files.
// Modprobe, back in the agent's image, is the only one with a capability.
package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	spokev1 "muster.dev/muster/api/spoke/v1alpha1"
	"muster.dev/muster/api/wire"
)

// The command and its steps, which are also the names of the pod's containers.
const (
	CommandName  = "worker"
	StepInstall  = "install"
	StepFetch    = "fetch"
	StepModprobe = "modprobe"
)

// JobVariable is the environment variable that holds the Job, as JSON.
const JobVariable = "MUSTER_JOB"

// Where the pod's volumes are mounted.
const (
	// ProgramDir holds the copy of this program, at ProgramPath.
	ProgramDir  = "/.muster/bin"
	ProgramPath = ProgramDir + "/muster-agent"
	// FetchDir and FilesDir are one volume, as the fetch and modprobe steps see it. The second is where KMM
	// has the image's files, and users' rawArgs name it.
	FetchDir = "/.muster/files"
	FilesDir = "/tmp"
	// NodeFirmwareDir is the node's directory for firmware.
	NodeFirmwareDir = "/.muster/firmware"
	// FirmwareClassDir is the node's /sys/module/firmware_class/parameters. The pod's own /sys is read-only.
	FirmwareClassDir = "/.muster/firmware-class"
)

// Job is what a worker pod is asked to do.
type Job struct {
	Action spokev1.ModuleAction `json:"action"`
	Config spokev1.ModuleConfig `json:"config"`
	// BootID and Kernel are those of the boot that the job was decided for.
	BootID string `json:"bootID"`
	Kernel string `json:"kernel"`
	// FirmwareDir is the node's own name for NodeFirmwareDir.
	FirmwareDir string `json:"firmwareDir"`
}

// NewCommand returns the agent's worker subcommand.
func NewCommand() *cobra.Command {
	command := &cobra.Command{Use: CommandName, Short: "Run one step of a kernel module's worker pod", Hidden: true}
	for name, step := range map[string]func(context.Context, *Job) error{
		StepInstall: func(context.Context, *Job) error { return install() },
		StepFetch:   func(_ context.Context, job *Job) error { return fetch(job, "/", FetchDir) },
		StepModprobe: func(ctx context.Context, job *Job) error {
			return (&node{Job: job, root: "/", modprobe: runModprobe}).run(ctx)
		},
	} {
		command.AddCommand(&cobra.Command{Use: name, Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error {
			var job Job
			if err := json.Unmarshal([]byte(os.Getenv(JobVariable)), &job); err != nil {
				return fmt.Errorf("reading $%s: %w", JobVariable, err)
			}
			err := step(command.Context(), &job)
			if err == nil {
				return nil
			}
			// The kubelet puts this file in the pod's status, where the agent reads it.
			return errors.Join(err, os.WriteFile(corev1.TerminationMessagePathDefault, []byte(wire.Message(err.Error())), 0o600))
		}})
	}
	return command
}

func install() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return copyFile(self, ProgramPath, 0o755)
}
