apiVersion: v2
name: muster-agent
description: Muster's agent, which applies one cluster's works and reports back to the hub
version: 0.1.0
