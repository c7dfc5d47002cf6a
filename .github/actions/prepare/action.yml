name: Prepare
description: Installs micromamba, and restores cargo's builds, the JDKs and Maven's downloads from the cache.
runs:
  using: composite
  steps:
    - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      shell: bash
    - uses: mamba-org/setup-micromamba@v2
      with:
        micromamba-binary-path: /usr/local/bin/micromamba
    - uses: Swatinem/rust-cache@v2
      with:
        cache-directories: |
          ~/.cache/poolproof/jdk
          ~/.m2/repository
