//go:build !unix

package process

import (
	"errors"
	"os"
	"syscall"
)

// OwnSession keeps a process out of reach of the signals sent to its parent's process group.
func OwnSession() *syscall.SysProcAttr { return nil }

func tryLock(*os.File, bool) error { return errors.New("the sandbox needs Linux or macOS") }
