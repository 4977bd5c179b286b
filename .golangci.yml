version: "2"

run:
  build-tags: [bench, realnode]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - ginkgolinter
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - loggercheck
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - predeclared
    - reassign
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        hub:
          files: ["${base-path}/hub/**"]
          deny:
            - {pkg: muster.dev/muster/spoke, desc: the hub and the agent share only api/}
        spoke:
          files: ["${base-path}/spoke/**"]
          deny:
            - {pkg: muster.dev/muster/hub, desc: the hub and the agent share only api/}
            - {pkg: helm.sh, desc: Helm stays out of the agent}
            - {pkg: open-cluster-management.io/addon-framework, desc: addon-framework stays out of the agent}
    govet:
      enable: [nilness, unusedwrite]
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      dot-import-whitelist: [github.com/onsi/ginkgo/v2, github.com/onsi/gomega, github.com/onsi/gomega/gstruct]
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [muster.dev/muster]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
