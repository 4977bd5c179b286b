package worker

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// modulesDir is the image's directory for the job's kernel.
func (j *Job) modulesDir() string {
	return filepath.Join("/", j.Config.Modprobe.DirName, "lib/modules", j.Kernel)
}

// firmwareDir is the image's directory of firmware, or empty.
func (j *Job) firmwareDir() string {
	if j.Config.Modprobe.FirmwarePath == "" {
		return ""
	}
	return filepath.Join("/", j.Config.Modprobe.FirmwarePath)
}

// fetch copies the job's files from the image at root to the same paths beneath target.
func fetch(job *Job, root, target string) error {
	for _, dir := range []string{job.modulesDir(), job.firmwareDir()} {
		if dir == "" {
			continue
		}
		source, err := filepath.EvalSymlinks(filepath.Join(root, dir))
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("image %s has no directory %s", job.Config.Image, dir)
		}
		if err != nil {
			return err
		}
		if err := copyTree(source, filepath.Join(target, dir)); err != nil {
			return fmt.Errorf("copying %s from image %s: %w", dir, job.Config.Image, err)
		}
	}
	return nil
}

// copyTree replaces what is in its way. It keeps symbolic links as they are, since images link to the node's
// own /lib/modules for the in-tree modules that they depend on.
func copyTree(source, target string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	// Through a Root, no link that an earlier image left in target can lead a write out of it.
	root, err := os.OpenRoot(target)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	return fs.WalkDir(os.DirFS(source), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return root.MkdirAll(name, 0o755)
		}
		if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if entry.Type() == fs.ModeSymlink {
			link, err := os.Readlink(filepath.Join(source, name))
			if err != nil {
				return err
			}
			return root.Symlink(link, name)
		}
		if !entry.Type().IsRegular() {
			return fmt.Errorf("%s is not a regular file", name)
		}
		return copyFile(filepath.Join(source, name), filepath.Join(target, name), 0o644)
	})
}

func copyFile(source, target string, mode fs.FileMode) error {
	in, err := os.Open(source)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	out, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}
