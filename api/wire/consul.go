package wire

// ConsulSecret, in a spoke's SystemNamespace, tells the agent how to reach Consul. It never leaves the spoke.
const ConsulSecret = "muster-consul"

// The keys of ConsulSecret. The first two are required.
const (
	// ConsulAddressKey is Consul's URL. Without a scheme it is HTTPS.
	ConsulAddressKey = "address"
	// ConsulTokenKey is a token with acl = "write".
	ConsulTokenKey      = "token"
	ConsulDatacenterKey = "datacenter"
	ConsulCAKey         = "ca.crt"
	ConsulCertKey       = "tls.crt"
	ConsulKeyKey        = "tls.key"
	ConsulServerNameKey = "tls-server-name"
	// ConsulKubernetesHostKey and ConsulKubernetesCAKey say how Consul reaches the spoke's API server, where that
	// differs from how the agent does.
	ConsulKubernetesHostKey = "kubernetes-host"
	ConsulKubernetesCAKey   = "kubernetes-ca.crt"
)
