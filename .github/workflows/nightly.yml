name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  nightly:
    runs-on: ubuntu-latest
    # Debian, because Ubuntu's chromium package is a snap.
    container: rust:1.95-bookworm
    timeout-minutes: 150
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
      - run: ci/install-tools --nightly
      - run: ci/nightly --budget 2h --shard ${{ matrix.shard }}/${{ strategy.job-total }}
      - name: Keep the logs and failing schedules
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: nightly-${{ matrix.shard }}
          path: target/nightly

  # Miri checks the tasks that borrow from another thread's stack.
  miri:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install nightly --profile minimal --component miri,rust-src
      - run: ci/miri
