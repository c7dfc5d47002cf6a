name: CI

# A branch with a pull request is checked once, for the pull request. A new push cancels the run before it.
on:
  push:
    branches: [main]
  pull_request:

concurrency:
  group: ci-${{ github.head_ref || github.run_id }}
  cancel-in-progress: true

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    # Debian, because Ubuntu's chromium package is a snap.
    container: rust:1.95-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
      - run: .ci/run

  # The version is `rust-version` in Cargo.toml.
  minimum-rust:
    runs-on: ubuntu-latest
    container: rust:1.89-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: Swatinem/rust-cache@v2
      - run: cargo check --locked --all-targets --all-features
      - run: cargo run --locked -p poolproof-verify -- verify blocking-get-deadlocks
