// Package etcd is the store behind every API server of a sandbox.
package etcd

import (
	"context"
	"net/url"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
)

// Socket is where clients connect, relative to the working directory. A socket in a private folder keeps the machine's
// other users out, and a relative path is never too long for one.
const Socket = "etcd.sock"

// Run serves from the working directory until ctx ends. Health and metrics are served at healthAddress.
func Run(ctx context.Context, healthAddress string) error {
	config := embed.NewConfig()
	config.Dir, config.LogLevel = "etcd", "warn"
	config.ListenClientUrls = []url.URL{{Scheme: "unix", Host: Socket}}
	config.AdvertiseClientUrls = config.ListenClientUrls
	config.ListenPeerUrls = nil
	config.ListenMetricsUrls = []url.URL{{Scheme: "http", Host: healthAddress}}
	config.EnableGRPCGateway = false
	config.QuotaBackendBytes = 8 << 30
	config.WarningApplyDuration, config.WarningUnaryRequestDuration = 5*time.Second, 5*time.Second
	config.WatchProgressNotifyInterval = 5 * time.Second
	config.UnsafeNoFsync = true // a sandbox outlives its processes, but need not outlive a power cut

	server, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	defer server.Close()
	select {
	case <-ctx.Done():
		return nil
	case err := <-server.Err():
		return err
	}
}
