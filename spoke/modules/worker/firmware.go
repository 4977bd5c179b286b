package worker

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// installFirmware copies the image's firmware to the node, and has the kernel look there.
func (n *node) installFirmware() error {
	if n.firmwareDir() == "" {
		return nil
	}
	parameter := n.path(FirmwareClassDir, "path")
	current, err := os.ReadFile(parameter)
	if err != nil {
		return fmt.Errorf("reading the kernel's firmware path: %w", err)
	}
	switch dir := strings.TrimSpace(string(current)); dir {
	case n.FirmwareDir:
	case "", "/lib/firmware": // The kernel searches /lib/firmware in any case.
		if err := os.WriteFile(parameter, []byte(n.FirmwareDir), 0o600); err != nil {
			return fmt.Errorf("setting the kernel's firmware path: %w", err)
		}
	default:
		return fmt.Errorf("the kernel has one firmware path, and it is set to %s: start the agent with --firmware-dir=%[1]s to share it", dir)
	}
	if err := copyTree(n.path(FilesDir, n.firmwareDir()), n.path(NodeFirmwareDir)); err != nil {
		return fmt.Errorf("copying firmware to %s: %w", n.FirmwareDir, err)
	}
	return nil
}

// removeFirmware deletes the image's firmware from the node, but not a file that something has since replaced.
func (n *node) removeFirmware() error {
	if n.firmwareDir() == "" {
		return nil
	}
	installed, err := os.OpenRoot(n.path(NodeFirmwareDir))
	if err != nil {
		return err
	}
	defer func() { _ = installed.Close() }()
	shipped := os.DirFS(n.path(FilesDir, n.firmwareDir()))
	return fs.WalkDir(shipped, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		ours, err := content(shipped, name)
		if err != nil {
			return err
		}
		theirs, err := content(installed.FS(), name)
		if errors.Is(err, fs.ErrNotExist) || err == nil && !bytes.Equal(ours, theirs) {
			return nil
		}
		if err != nil {
			return err
		}
		return installed.Remove(filepath.FromSlash(name))
	})
}

// content returns what a file holds, or where a link leads.
func content(dir fs.FS, name string) ([]byte, error) {
	if link, err := fs.ReadLink(dir, name); err == nil {
		return []byte(link), nil
	}
	return fs.ReadFile(dir, name)
}
