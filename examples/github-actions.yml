# Proves the register allocation of a C project. Copy it to .github/workflows/, and set the
# repository variable REGCERT_REPOSITORY to regcert's git URL.
name: Register allocation

on: [push, pull_request]

permissions:
  contents: read
  security-events: write

jobs:
  prove:
    runs-on: ubuntu-latest
    container: rust:1.100-bookworm
    env:
      REGCERT_REPOSITORY: ${{ vars.REGCERT_REPOSITORY }}
    steps:
      - name: Install regcert
        run: |
          git clone --depth 1 "$REGCERT_REPOSITORY" /opt/regcert
          make -C /opt/regcert install PREFIX=/usr/local
      - uses: actions/checkout@v4
      - name: Build and prove
        run: |
          options="--json $PWD/proofs/records.jsonl --reproducers $PWD/proofs"
          mkdir proofs
          make --keep-going -j"$(nproc)" CFLAGS="-O2 -g" CC="regcert compile $options clang-22"
      - name: Report
        if: ${{ !cancelled() }}
        run: regcert report proofs --junit proofs/junit.xml --sarif proofs/regcert.sarif --html proofs/index.html
      - uses: github/codeql-action/upload-sarif@v3
        if: ${{ !cancelled() }}
        with:
          sarif_file: proofs/regcert.sarif
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: proofs
          path: proofs
