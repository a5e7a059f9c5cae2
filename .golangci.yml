version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    # Imports point one way: model <- impl, chaos <- props, bench <- cmd.
    depguard:
      rules:
        model:
          files: ["${base-path}/model/**", "!${base-path}/model/history/**", "!$test"]
          deny:
            - pkg: github.com/ackward-dev/ackward
              desc: model imports no other package of ours
        history:
          files: ["${base-path}/model/history/**", "!$test"]
          list-mode: lax
          allow: [github.com/ackward-dev/ackward/model$]
          deny:
            - {pkg: github.com/ackward-dev/ackward, desc: model/history imports only model}
        impl:
          files: ["${base-path}/impl/**", "!$test"]
          list-mode: lax
          allow: [github.com/ackward-dev/ackward/model, github.com/ackward-dev/ackward/impl]
          deny:
            - {pkg: github.com/ackward-dev/ackward, desc: impl imports only model and impl}
        chaos:
          files: ["${base-path}/chaos/**", "!$test"]
          list-mode: lax
          allow: [github.com/ackward-dev/ackward/model, github.com/ackward-dev/ackward/chaos, github.com/ackward-dev/ackward/internal/serial]
          deny:
            - {pkg: github.com/ackward-dev/ackward, desc: chaos imports only model, chaos and internal/serial}
        runtime:
          files: ["$all", "!${base-path}/internal/engine/runtime*.go"]
          deny:
            - {pkg: github.com/petermattis/goid, desc: only internal/engine/runtime*.go relies on the runtime's internals}
        harness:
          files: ["${base-path}/props/**", "${base-path}/internal/{engine,search,story,brokercheck,service}/**", "!$test"]
          deny:
            - {pkg: github.com/ackward-dev/ackward/impl, desc: the harness knows no one broker}
            - {pkg: github.com/ackward-dev/ackward/bench, desc: props and bench do not import each other}
        bench:
          files: ["${base-path}/bench/*.go", "!$test"]
          deny:
            - {pkg: github.com/ackward-dev/ackward/props, desc: props and bench do not import each other}
        shop:
          files: ["${base-path}/examples/shop/**", "!$test"]
          deny:
            - {pkg: github.com/ackward-dev/ackward/props, desc: the shop is ordinary application code}
            - {pkg: github.com/ackward-dev/ackward/chaos, desc: the shop is ordinary application code}
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
