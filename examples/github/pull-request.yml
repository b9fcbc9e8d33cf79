# Gates a pull request's kernels against the branch that it would be merged into.
# Copy it to .github/workflows/, and replace OWNER and REF with where opperf lives and a tag or commit of it.
name: Performance gate
on:
  pull_request:
  # A pull request can use a cache that its base saved, but not one of another pull request.
  push:
    branches: [main]

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: opperf-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: OWNER/opperf@REF
        with:
          build: make libkernels.so
          artifact: libkernels.so
