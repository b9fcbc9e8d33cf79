# Gates a pull request's kernels against the branch that it would be merged into.
# Copy it to .github/workflows/, and set the repository variables OPPERF_REPOSITORY (OWNER/NAME)
# and OPPERF_REF (a tag or commit).
name: Performance gate
on: pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: opperf-${{ github.ref }}
  cancel-in-progress: true

env:
  BUILD: make libkernels.so
  ARTIFACT: libkernels.so

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      CCACHE_DIR: ${{ github.workspace }}/ccache
    steps:
      # This is the merge commit, so its first parent is the base.
      - uses: actions/checkout@v4
        with:
          path: project
          fetch-depth: 2
          persist-credentials: false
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

      # The verdict waits for the last step, so that a failed gate is reported too.
      - name: Gate
        id: gate
        working-directory: project
        run: |
          code=0
          ../opperf/tools/gate-revision HEAD^1 --build "$BUILD" --artifact "$ARTIFACT" \
            -- --on-inconclusive warn -o ../gate.json || code=$?
          echo "code=$code" >>"$GITHUB_OUTPUT"
          test -f ../gate.json

      - name: Report
        run: |
          opperf/build/bin/opperf report gate.json -o gate.md
          opperf/build/bin/opperf report gate.json -f junit -o gate.xml
          cat gate.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        with:
          name: opperf
          path: gate.*

      # A fork's token cannot write; the job summary has the same text.
      - name: Comment
        if: github.event.pull_request.head.repo.full_name == github.repository
        continue-on-error: true
        env:
          GH_TOKEN: ${{ github.token }}
          URL: ${{ github.event.pull_request.html_url }}
        run: gh pr comment "$URL" --body-file gate.md --edit-last --create-if-none

      - name: Verdict
        env:
          CODE: ${{ steps.gate.outputs.code }}
        run: exit "$CODE"
