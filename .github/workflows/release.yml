# Builds the wheel for a tag such as v0.1.0, tries it, and attaches it to a draft release.
name: release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    # The oldest system that opperf builds on, since the wheel needs the C library of its builder or a later one.
    container: debian:12
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: tools/wheel --cuda dist
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl

  try:
    needs: build
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        python: ["3.10", "3.13"]
    steps:
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v4
        with:
          name: wheel
      - run: pip install ./*.whl
      - if: github.ref_type == 'tag'
        run: test "$(opperf --version)" = "opperf ${GITHUB_REF_NAME#v}"
      - run: opperf run --suite smoke
      - run: python -c 'import opperf; print(opperf.nd.ones((2, 2)))'

  release:
    needs: try
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: wheel
      - run: gh release create "$GITHUB_REF_NAME" ./*.whl --draft --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
