name: opperf gate
description: Fails a pull request whose kernels are wrong, or slower than those of its base.

inputs:
  artifact:
    description: The plug-in library or Python file that holds the kernels, from the top of the repository.
    required: true
  build:
    description: The shell command that makes the artifact. It runs at the top of each revision's tree.
    default: "true"
  arguments:
    description: More arguments for opperf gate, with quotes as in a shell.
    default: --on-inconclusive warn
  baseline:
    description: >-
      The revision to compare with. For a pull request the default is its base.
      On other events there is none, and the action only builds opperf and fills the cache.
    default: ""
  name:
    description: Names the comment and the uploaded files. Each gate in a repository needs its own.
    default: opperf
  working-directory:
    description: Where the repository is checked out.
    default: .

runs:
  using: composite
  steps:
    - id: key
      shell: bash
      run: '"$GITHUB_ACTION_PATH/tools/github-action" key'

    # actions/cache itself saves only if the job passes.
    - id: cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/opperf-ccache
        key: ${{ steps.key.outputs.key }}
    - shell: bash
      env:
        CCACHE_DIR: ${{ runner.temp }}/opperf-ccache
      run: '"$GITHUB_ACTION_PATH/tools/opperf" --version'
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/opperf-ccache
        key: ${{ steps.key.outputs.key }}

    - id: gate
      if: github.event_name == 'pull_request' || inputs.baseline != ''
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        GATE_ARTIFACT: ${{ inputs.artifact }}
        GATE_BUILD: ${{ inputs.build }}
        GATE_ARGUMENTS: ${{ inputs.arguments }}
        GATE_BASELINE: ${{ inputs.baseline }}
      run: '"$GITHUB_ACTION_PATH/tools/github-action" gate'

    # A fork's token cannot write; the job summary has the same text.
    - if: steps.gate.outputs.folder != '' && github.event.pull_request.head.repo.full_name == github.repository
      continue-on-error: true
      shell: bash
      env:
        GH_TOKEN: ${{ github.token }}
        GATE_NAME: ${{ inputs.name }}
        GATE_FOLDER: ${{ steps.gate.outputs.folder }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
      run: '"$GITHUB_ACTION_PATH/tools/github-action" comment'
    - if: steps.gate.outputs.folder != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.name }}
        path: ${{ steps.gate.outputs.folder }}
        overwrite: true

    - if: steps.gate.outputs.folder != ''
      shell: bash
      env:
        CODE: ${{ steps.gate.outputs.code }}
      run: exit "$CODE"
