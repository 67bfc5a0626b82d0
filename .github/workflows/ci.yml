# The tests that need only Rust, git and bubblewrap, the Rust linters, and the release archive. .ci/run has the rest.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  BELAY_MODEL: none

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - run: rustup update stable --no-self-update && rustup default stable
      - name: Test, with bubblewrap
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq && sudo apt-get install -y bubblewrap
          # Ubuntu otherwise refuses bubblewrap its user namespaces.
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          cargo test --workspace --locked --no-fail-fast
          cargo test --locked --test cli -- --ignored programs:: git:: shell:: repository:: trying::
      # Left out: a file name that is not UTF-8, which APFS refuses.
      - name: Test, without bubblewrap
        if: runner.os == 'macOS'
        run: >-
          cargo test --workspace --locked --no-fail-fast --
          --skip exec::odd_entries

  lint:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - run: rustup update stable --no-self-update && rustup default stable
      - run: rustup component add clippy rustfmt && rustup target add wasm32-wasip2
      - run: cargo fmt --all --check && cargo clippy --workspace --all-targets --locked -- -D warnings
      - run: cargo fmt --all --check && cargo clippy --workspace --locked --target wasm32-wasip2 -- -D warnings
        working-directory: plugins

  archive:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - run: rustup update stable --no-self-update && rustup default stable
      - run: dist/build
      - run: dist/check target/dist/belay-*.tar.gz
      - uses: actions/upload-artifact@v6
        with:
          name: belay-${{ matrix.os }}
          path: target/dist/
          if-no-files-found: error
