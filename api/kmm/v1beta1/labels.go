package v1beta1

const labelPrefix = "kmm.node.kubernetes.io/"

// ReadyLabel is on the nodes where the module is loaded.
func (m *Module) ReadyLabel() string { return m.nodeLabel("ready") }

// LoadedVersionLabel holds the version that is loaded on a node.
func (m *Module) LoadedVersionLabel() string { return m.nodeLabel("version.ready") }

// PluginReadyLabel is on the nodes where the module's device plugin is ready.
func (m *Module) PluginReadyLabel() string { return m.nodeLabel("device-plugin-ready") }

// WantedVersionLabel holds the version that an administrator wants on a node.
func (m *Module) WantedVersionLabel() string {
	return labelPrefix + "version-module." + m.Namespace + "." + m.Name
}

func (m *Module) nodeLabel(suffix string) string {
	return labelPrefix + m.Namespace + "." + m.Name + "." + suffix
}
