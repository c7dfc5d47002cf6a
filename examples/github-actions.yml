# Copy this file to .github/workflows/pools.yml. It fails the build unless 200 requests at once are proved safe.
name: Thread pools

on: pull_request

permissions:
  contents: read
  security-events: write

jobs:
  poolproof:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: 21
          cache: maven
      - name: Download poolproof
        run: |
          gh release download --repo "$REPOSITORY" --pattern poolproof-x86_64-linux --output "$RUNNER_TEMP/poolproof"
          chmod +x "$RUNNER_TEMP/poolproof"
        env:
          GH_TOKEN: ${{ github.token }}
          # Set this repository variable to the OWNER/NAME from which you get poolproof.
          REPOSITORY: ${{ vars.POOLPROOF_REPOSITORY }}
      - run: '"$RUNNER_TEMP/poolproof" record --require 200 --sarif poolproof.sarif -- mvn --batch-mode test'
      - name: Show each finding on its source line
        if: ${{ !cancelled() && hashFiles('poolproof.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: poolproof.sarif
