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
          deny:
            - {pkg: github.com/ackward-dev/ackward/chaos, desc: impl and chaos do not import each other}
            - {pkg: github.com/ackward-dev/ackward/props, desc: props builds on impl}
            - {pkg: github.com/ackward-dev/ackward/bench, desc: bench builds on impl}
        chaos:
          files: ["${base-path}/chaos/**", "!$test"]
          deny:
            - {pkg: github.com/ackward-dev/ackward/impl, desc: impl and chaos do not import each other}
            - {pkg: github.com/ackward-dev/ackward/props, desc: props builds on chaos}
            - {pkg: github.com/ackward-dev/ackward/bench, desc: bench builds on chaos}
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
