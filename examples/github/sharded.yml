# The gate of pull-request.yml, spread over four runners. Each builds and measures both sides.
# Copy it to .github/workflows/, and set the repository variables OPPERF_REPOSITORY (OWNER/NAME)
# and OPPERF_REF (a tag or commit).
name: Sharded performance gate
on: pull_request

permissions:
  contents: read

concurrency:
  group: opperf-sharded-${{ github.ref }}
  cancel-in-progress: true

env:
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
          repository: ${{ vars.OPPERF_REPOSITORY }}
          ref: ${{ vars.OPPERF_REF }}
          path: opperf
          persist-credentials: false
      - uses: actions/cache@v4
        with:
          path: ccache
          key: opperf-${{ runner.arch }}-${{ vars.OPPERF_REF }}
      - run: opperf/tools/package packages
      - uses: actions/upload-artifact@v4
        with:
          name: package
          path: packages/*.deb
          overwrite: true

  shard:
    needs: package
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
    if: ${{ !cancelled() }}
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
