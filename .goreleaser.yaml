version: 2

builds:
  - main: ./cmd/ackward
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.release={{ .Version }}"]

archives:
  - files: [README.md, CHANGELOG.md, docs/*, scripts/install-servers.sh]
    format_overrides:
      - goos: windows
        formats: [zip]

changelog:
  disable: true
