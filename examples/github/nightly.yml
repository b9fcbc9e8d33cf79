# Charts each night's ratio to a pinned release. Runners differ from night to night, so their times
# make no trend; a ratio measured in turns on one runner does.
# Copy it to .github/workflows/, create a gh-pages branch, and replace OWNER and REF with where opperf
# lives and a tag or commit of it.
name: Performance trend
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: write

env:
  OPPERF_REPOSITORY: OWNER/opperf
  OPPERF_REF: REF
  RELEASE: v1.0.0
  BUILD: make libkernels.so
  ARTIFACT: libkernels.so

jobs:
  trend:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    env:
      CCACHE_DIR: ${{ github.workspace }}/.ccache
    steps:
      # The chart's action needs the repository at the top of the workspace.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/checkout@v4
        with:
          repository: ${{ env.OPPERF_REPOSITORY }}
          ref: ${{ env.OPPERF_REF }}
          path: .opperf
          persist-credentials: false
      - uses: actions/cache@v4
        with:
          path: .ccache
          key: opperf-nightly-${{ runner.arch }}-${{ env.OPPERF_REF }}

      - name: Measure
        id: gate
        run: |
          code=0
          .opperf/tools/gate-revision "$RELEASE" --build "$BUILD" --artifact "$ARTIFACT" \
            -- --on-inconclusive warn -o "$RUNNER_TEMP/gate.json" || code=$?
          echo "code=$code" >>"$GITHUB_OUTPUT"
          .opperf/build/bin/opperf report "$RUNNER_TEMP/gate.json" -f md >>"$GITHUB_STEP_SUMMARY"
          .opperf/build/bin/opperf report "$RUNNER_TEMP/gate.json" -f github -o "$RUNNER_TEMP/rows.json"

      # A new release starts a new chart, since its ratios are to something else.
      - uses: benchmark-action/github-action-benchmark@v1
        with:
          name: Time over that of ${{ env.RELEASE }}
          tool: customSmallerIsBetter
          output-file-path: ${{ runner.temp }}/rows.json
          github-token: ${{ github.token }}
          auto-push: true

      # A slowdown or a noisy night is a point on the chart; a wrong, vanished or uncompared case is a failure.
      - name: Verdict
        env:
          CODE: ${{ steps.gate.outputs.code }}
        run: case "$CODE" in 0 | 1) ;; *) exit "$CODE" ;; esac
