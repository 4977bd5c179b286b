package sandbox

import (
	"context"
	"encoding/json"
	"os"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"muster.dev/muster/api/wire"
	"muster.dev/muster/internal/sandbox/tools"
)

// planConsul adds one server with ACLs on. It has a data folder, because -dev would lose everything on a restart.
func (s *Sandbox) planConsul() error {
	ports, err := s.FreePorts(3)
	if err != nil {
		return err
	}
	s.ConsulAddress, s.ConsulToken = "http://"+Address(ports[0]), string(uuid.NewUUID())
	type object = map[string]any
	const off = -1
	config, err := json.MarshalIndent(object{
		"server": true, "bootstrap": true, "node_name": "sandbox", "primary_datacenter": "dc1", "data_dir": s.StatePath("consul"),
		"bind_addr": loopback, "client_addr": loopback, "disable_update_check": true,
		"ports":       object{"http": ports[0], "server": ports[1], "serf_lan": ports[2], "serf_wan": off, "dns": off},
		"performance": object{"raft_multiplier": 1},
		"acl": object{
			"enabled": true, "default_policy": "deny",
			"tokens": object{"master": s.ConsulToken, "agent": s.ConsulToken},
		},
	}, "", "  ")
	if err != nil {
		return err
	}
	if err := os.WriteFile(s.StatePath("consul.json"), config, 0o600); err != nil {
		return err
	}
	return s.Add(Component{
		Name:    Consul,
		Command: []string{s.Programs[tools.Consul.Name], "agent", "-config-file", s.StatePath("consul.json")},
		Probe:   s.ConsulAddress + "/v1/acl/policies?token=" + s.ConsulToken, // it fails until there is a leader and ACLs are set up
	})
}

func (s *Sandbox) pointAtConsul(ctx context.Context, spoke client.Client) error {
	return spoke.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: wire.SystemNamespace, Name: wire.ConsulSecret},
		StringData: map[string]string{wire.ConsulAddressKey: s.ConsulAddress, wire.ConsulTokenKey: s.ConsulToken},
	})
}
