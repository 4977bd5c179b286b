apiVersion: v2
name: muster-hub
description: Muster's hub, which delivers kernel modules, access rules, node settings and manifests to a fleet
version: 0.1.0
