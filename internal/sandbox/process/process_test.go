package process

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func start(t *testing.T, script string) (Record, *exec.Cmd) {
	t.Helper()
	record, command := Record(filepath.Join(t.TempDir(), "record")), exec.CommandContext(t.Context(), "sh", "-c", script)
	command.Dir = filepath.Dir(string(record))
	NewWithT(t).Expect(record.Start(t.Context(), command)).To(Succeed())
	return record, command
}

func running(record Record) bool {
	_, running := record.Pid()
	return running
}

func TestFindsAProcessUntilItEnds(t *testing.T) {
	g := NewWithT(t)
	record, command := start(t, "exec sleep 600")
	pid, _ := record.Pid()
	g.Expect(pid).To(Equal(command.Process.Pid))

	g.Expect(command.Process.Kill()).To(Succeed())
	g.Eventually(running, time.Minute).WithArguments(record).Should(BeFalse())
}

func TestKillsAProcessThatIgnoresTheRequest(t *testing.T) {
	g := NewWithT(t)
	record, command := start(t, "trap '' TERM; touch deaf; exec sleep 600")
	deaf := filepath.Join(command.Dir, "deaf")
	g.Eventually(deaf, time.Minute).Should(BeAnExistingFile())

	g.Expect(record.Stop(t.Context(), 50*time.Millisecond)).To(Succeed())
	g.Expect(running(record)).To(BeFalse())
}

func TestLeavesAReusedPidAlone(t *testing.T) {
	g := NewWithT(t)
	_, stranger := start(t, "exec sleep 600")
	stale := filepath.Join(t.TempDir(), "record")
	g.Expect(os.WriteFile(stale, []byte(strconv.Itoa(stranger.Process.Pid)), 0o600)).To(Succeed())

	g.Expect(Record(stale).Stop(t.Context(), 0)).To(Succeed())
	g.Consistently(stranger.Process.Signal).WithArguments(syscall.Signal(0)).Should(Succeed())
}

func TestLockExcludes(t *testing.T) {
	g := NewWithT(t)
	path := filepath.Join(t.TempDir(), "lock")
	unlock, err := Lock(t.Context(), path)
	g.Expect(err).NotTo(HaveOccurred())

	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	g.Expect(Lock(brief, path)).Error().To(MatchError(context.DeadlineExceeded))
	unlock()
	g.Expect(Lock(t.Context(), path)).Error().To(Succeed())
}
