// Package process runs programs that outlive their caller, and finds them again.
//
// A pid alone cannot be trusted, because the system reuses it. So each process inherits a lock on the file that
// records its pid. The kernel drops the lock when the process ends, and a pid is signalled only while its lock is held.
package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const pollInterval = 20 * time.Millisecond

// Record is the path of the file that identifies one process.
type Record string

// Start runs the command in a session of its own, so that neither the caller's exit nor its Ctrl-C reaches it.
func (r Record) Start(ctx context.Context, command *exec.Cmd) error {
	file, err := openLocked(ctx, string(r))
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.Truncate(0); err != nil {
		return err
	}
	command.ExtraFiles, command.SysProcAttr = []*os.File{file}, OwnSession()
	if err := command.Start(); err != nil {
		return err
	}
	go func() { _ = command.Wait() }() // only to reap it: its log says why it ended
	if _, err := file.WriteString(strconv.Itoa(command.Process.Pid)); err != nil {
		return errors.Join(err, command.Process.Kill())
	}
	return nil
}

// Pid returns the process's id, and whether it is running.
func (r Record) Pid() (int, bool) {
	file, err := os.Open(string(r))
	if err != nil {
		return 0, false
	}
	defer file.Close()
	if !errors.Is(tryLock(file, false), syscall.EWOULDBLOCK) {
		return 0, false
	}
	var pid int
	_, err = fmt.Fscan(file, &pid)
	return pid, err == nil && pid > 1
}

// Stop asks the process to end, kills it once the grace period is over, and returns when it is gone.
func (r Record) Stop(ctx context.Context, grace time.Duration) error {
	if grace > 0 {
		patience, cancel := context.WithTimeout(ctx, grace)
		defer cancel()
		if r.end(patience, syscall.SIGTERM) == nil {
			return nil
		}
	}
	return r.end(ctx, syscall.SIGKILL)
}

func (r Record) end(ctx context.Context, signal syscall.Signal) error {
	pid, running := r.Pid()
	if !running {
		return nil
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	if err := process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(context.Context) (bool, error) {
		_, running := r.Pid()
		return !running, nil
	})
}

// Lock waits until no other process, and no other caller in this one, holds the lock at path, and takes it.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	file, err := openLocked(ctx, path)
	if err != nil {
		return nil, err
	}
	return func() { _ = file.Close() }, nil
}

func openLocked(ctx context.Context, path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	err = wait.PollUntilContextCancel(ctx, pollInterval, true, func(context.Context) (bool, error) {
		err := tryLock(file, true)
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return false, nil
		}
		return true, err
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("locking %s: %w", path, err), file.Close())
	}
	return file, nil
}
