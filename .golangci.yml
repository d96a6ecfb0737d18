version: "2"
linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, nilerr, nolintlint, unconvert, usestdlibvars]
  disable: [govet] # make lint runs go vet itself.
  exclusions:
    generated: strict
    presets: [std-error-handling]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
