package wire

// Marks that the agent puts on the objects it applies, and takes off when it lets go of them.
const (
	// AppliedLabel is "true" on every object that some work wants.
	AppliedLabel = "muster.dev/applied"
	// HashAnnotation holds the hash of the manifest that was last applied.
	HashAnnotation = "muster.dev/hash"
	// OriginAnnotation names a work that wants the object: [<cluster ID>:]<namespace>/<name>.
	OriginAnnotation = "resources.gardener.cloud/origin"
)

// ConditionHeld is True on a work whose generation the agent will not take up while the site holds its cluster.
const ConditionHeld = "Held"
