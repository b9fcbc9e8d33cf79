# The gate of pull-request.yml, spread over four runners. Each builds and measures both sides.
# Copy it to .github/workflows/, and replace OWNER and REF with where opperf lives and a tag or commit of it.
name: Sharded performance gate
on:
  pull_request:
  # A pull request can use a cache that its base saved, but not one of another pull request.
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: opperf-sharded-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  OPPERF_REPOSITORY: OWNER/opperf
  OPPERF_REF: REF
  BUILD: make libkernels.so
  ARTIFACT: libkernels.so

jobs:
  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      CCACHE_DIR: ${{ github.workspace }}/ccache
    steps:
      - uses: actions/checkout@v4
        with:
          repository: ${{ env.OPPERF_REPOSITORY }}
          ref: ${{ env.OPPERF_REF }}
          path: opperf
          persist-credentials: false
      - uses: actions/cache@v4
        with:
          path: ccache
          key: opperf-${{ runner.arch }}-${{ env.OPPERF_REF }}
      - run: opperf/tools/package packages
      - uses: actions/upload-artifact@v4
        with:
          name: package
          path: packages/*.deb
          overwrite: true

  shard:
    needs: package
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [0, 1, 2, 3]
    steps:
      # This is the merge commit, so its first parent is the base.
      - uses: actions/checkout@v4
        with:
          path: project
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: package
      - run: sudo apt-get update && sudo apt-get install -y ./opperf_*.deb

      # The merge gives the verdict, so only a shard without a result fails here.
      - name: Gate
        working-directory: project
        env:
          SHARD: ${{ matrix.shard }}
          SHARDS: ${{ strategy.job-total }}
        run: |
          git worktree add ../base HEAD^1
          (cd ../base && sh -c "$BUILD")
          sh -c "$BUILD"
          opperf gate --baseline "../base/$ARTIFACT" --candidate "./$ARTIFACT" --on-inconclusive warn \
            --shard "$SHARD/$SHARDS" -o "../shard-$SHARD.json" || test -f "../shard-$SHARD.json"
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: shard-*.json
          overwrite: true

  verdict:
    needs: shard
    # After a failed shard too: a skipped job would count as a passed check.
    if: ${{ !cancelled() && github.event_name == 'pull_request' }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: package
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          merge-multiple: true
      - run: sudo apt-get update && sudo apt-get install -y ./opperf_*.deb

      - name: Merge
        run: |
          code=0
          opperf merge shard-*.json -o gate.json || code=$?
          opperf report gate.json -f md >>"$GITHUB_STEP_SUMMARY"
          exit "$code"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: opperf
          path: gate.json
          overwrite: true
