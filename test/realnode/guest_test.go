//go:build realnode

package realnode_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"muster.dev/muster/internal/sandbox"
	"muster.dev/muster/internal/sandbox/tools"
	"muster.dev/muster/test/harness"
)

// The guest's network is QEMU's own, and these three addresses are all that it can reach. It is also the
// spoke's range for Services, so a pod finds the API server where it expects to, without kube-proxy.
const (
	guestNetwork    = "10.96.0.0/24"
	spokeInGuest    = "10.96.0.1"
	hubInGuest      = "10.96.0.10"
	registryInGuest = "10.96.0.11"
	guestName       = "guest"
)

// guest is a virtual machine with a real kernel, containerd and kubelet, which is the spoke's only node.
type guest struct {
	// dir holds what the prepare script made.
	dir   string
	shell string
}

func prepareGuest() *guest {
	cache, err := os.UserCacheDir()
	Expect(err).NotTo(HaveOccurred())
	g := &guest{dir: filepath.Join(cache, "muster", "guest")}
	run(harness.Path("test/realnode/prepare"), g.dir)
	return g
}

func (g *guest) boot(fleet *harness.Fleet, registry *registry) {
	s, spoke := fleet.Sandbox, fleet.Spokes[0]
	alsoServeAt(fleet, fleet.Hub, hubInGuest)
	alsoServeAt(fleet, spoke, spokeInGuest)
	kubernetes := filepath.Dir(s.Programs[tools.APIServer.Name])

	payload := GinkgoT().TempDir()
	Expect(os.CopyFS(payload, os.DirFS(harness.Path("test/realnode/guest")))).To(Succeed())
	run("cp", filepath.Join(kubernetes, "kubelet"), harness.Path("dist/muster-image-amd64.tar"), payload)
	writePauseImage(filepath.Join(payload, "pause.tar"), filepath.Join(g.dir, "busybox"))
	write(filepath.Join(payload, "registries", registry.host, "hosts.toml"), fmt.Appendf(nil, "server = %q\n[host.%[1]q]\n", "http://"+registryInGuest))
	writeKubeletKubeconfig(spoke, filepath.Join(payload, "kubeconfig"))
	run("cp", "--sparse=always", filepath.Join(g.dir, "root.img"), s.StatePath("root.img"))
	run("/sbin/mkfs.ext4", "-q", "-d", payload, s.StatePath("payload.img"), "1G")

	network := "user,id=net,restrict=on,ipv6=off,net=" + guestNetwork
	for inGuest, onHost := range map[string]string{
		spokeInGuest + ":443": s.Servers[spoke.Name], hubInGuest + ":443": s.Servers[sandbox.Hub], registryInGuest + ":80": "http://" + registry.host,
	} {
		target, err := url.Parse(onHost)
		Expect(err).NotTo(HaveOccurred())
		network += fmt.Sprintf(",guestfwd=tcp:%s-cmd:%q nc %s %s", inGuest, filepath.Join(g.dir, "busybox"), target.Hostname(), target.Port())
	}
	g.shell = s.StatePath("guest.sock")
	Expect(s.Add(sandbox.Component{Name: "scheduler", Command: []string{
		filepath.Join(kubernetes, "kube-scheduler"), "--kubeconfig=" + spoke.Kubeconfig(), "--secure-port=0", "--leader-elect=false",
	}}, sandbox.Component{Name: guestName, Command: []string{
		"qemu-system-x86_64", "-accel", "tcg", "-m", "2048", "-nodefaults", "-display", "none",
		"-kernel", filepath.Join(g.dir, "vmlinuz"), "-append", "console=ttyS0 quiet root=/dev/nvme0n1 rootwait rw init=/init nvme_core.io_timeout=900",
		"-serial", "stdio", "-serial", "unix:" + g.shell + ",server=on,wait=off",
		// On a busy host a flush can take so long that the guest gives its disk up.
		"-drive", "if=none,id=root,format=raw,cache=unsafe,file=" + s.StatePath("root.img"),
		"-drive", "if=none,id=payload,format=raw,file=" + s.StatePath("payload.img"),
		"-device", "nvme,serial=1", "-device", "nvme-ns,drive=root,nsid=1", "-device", "nvme-ns,drive=payload,nsid=2",
		"-netdev", network, "-device", "virtio-net-pci,netdev=net,romfile=",
	}})).To(Succeed())
	fleet.Start("scheduler")
	fleet.Start(guestName)
}

// powerCycle starts a new QEMU on the same disk, because a guest that resets itself sometimes hangs.
func (g *guest) powerCycle(fleet *harness.Fleet) {
	GinkgoHelper()
	Expect(g.sh("sync")).To(BeEmpty())
	fleet.Kill(guestName)
	fleet.Start(guestName)
}

// alsoServeAt gives an API server a certificate that covers its address in the guest.
func alsoServeAt(fleet *harness.Fleet, cluster *harness.Cluster, ip string) {
	serving, err := cluster.Issue("kube-apiserver", nil, net.IPv4(127, 0, 0, 1), net.ParseIP(ip))
	Expect(err).NotTo(HaveOccurred())
	fleet.Stop(cluster.APIServer())
	write(cluster.Path("serving.crt"), serving.Cert)
	write(cluster.Path("serving.key"), serving.Key)
	fleet.Start(cluster.APIServer())
}

func writeKubeletKubeconfig(spoke *harness.Cluster, path string) {
	identity, err := spoke.Issue("system:node:"+guestName, []string{"system:nodes"})
	Expect(err).NotTo(HaveOccurred())
	Expect(spoke.WriteKubeconfig(path, &clientcmdapi.AuthInfo{ClientCertificateData: identity.Cert, ClientKeyData: identity.Key})).To(Succeed())
	config, err := clientcmd.LoadFromFile(path)
	Expect(err).NotTo(HaveOccurred())
	config.Clusters[spoke.Name].Server = "https://" + spokeInGuest
	Expect(clientcmd.WriteToFile(*config, path)).To(Succeed())
}

// sh runs a command in the guest's root shell, and returns its output whether or not it succeeds.
func (g *guest) sh(command string) (string, error) {
	connection, err := (&net.Dialer{}).DialContext(context.Background(), "unix", g.shell)
	if err != nil {
		return "", err
	}
	defer connection.Close()
	if err := connection.SetDeadline(time.Now().Add(2 * time.Minute)); err != nil {
		return "", err
	}
	// The marks set this command's output apart from that of one which timed out.
	mark := fmt.Sprint("mark-", time.Now().UnixNano())
	if _, err := fmt.Fprintf(connection, "\necho %s; (%s); echo; echo %[1]s\n", mark, command); err != nil {
		return "", err
	}
	var output string
	for reader := bufio.NewReader(connection); strings.Count(output, mark) < 2; {
		line, err := reader.ReadString('\n')
		if err != nil {
			return "", fmt.Errorf("%s: %w", command, err)
		}
		output += line
	}
	return strings.TrimSpace(strings.Split(output, mark)[1]), nil
}

func run(program string, args ...string) {
	GinkgoHelper()
	_, err := harness.Output(exec.CommandContext(context.Background(), program, args...))
	Expect(err).NotTo(HaveOccurred())
}

func write(path string, data []byte) {
	GinkgoHelper()
	Expect(os.MkdirAll(filepath.Dir(path), 0o750)).To(Succeed())
	Expect(os.WriteFile(path, data, 0o600)).To(Succeed())
}
