name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  package:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - run: ci/package dist
      - name: Check that the command runs on Alpine, and that its version is the tag's
        run: |
          version=$(docker run --rm --volume "$PWD/dist:/dist" alpine /dist/poolproof-x86_64-linux --version)
          test "$version" = "poolproof ${GITHUB_REF_NAME#v}"
      - run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes-file CHANGELOG.md
        env:
          GH_TOKEN: ${{ github.token }}
