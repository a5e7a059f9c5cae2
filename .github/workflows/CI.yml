# GitHub reads the copy in .github/workflows. .ci/run fails if the two differ.
name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

jobs:
  test:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          go-version-file: go.mod
      - run: .ci/run

  speed:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
      - uses: actions/setup-go@v7
        with:
          go-version-file: go.mod
      - run: go build -C base -o ../ackward-main ./cmd/ackward
      - run: go build -o ackward ./cmd/ackward
      - run: ./ackward bench gate ./ackward-main ./ackward -- --check count

  nightly:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          go-version-file: go.mod
      # The shards share a seed, which is new each night.
      - run: go run ./cmd/ackward verify --broker disk --for 30m --seed "$GITHUB_RUN_ID" --shard ${{ matrix.shard }}/4
      - if: failure()
        uses: actions/upload-artifact@v7
        with:
          name: evidence-${{ matrix.shard }}
          path: ackward-out
