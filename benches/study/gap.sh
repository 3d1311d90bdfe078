#!/bin/bash
# Compares every allocator and peer with the optimum on both corpora, and writes the tables of
# papers/gap-study.md. An interrupted run resumes.
# Usage: gap.sh REGCERT [FOLDER]
set -euo pipefail
cd "$(dirname "$0")/../.."

regcert=$1 folder=${2:-target/gap-study}
own=simple,basic,linear-scan,ssa-scan,flow,optimal
mkdir -p "$folder"

# LLVM 22's fast allocator miscompiles a few functions. The study counts those, and goes on.
only_llvm_fast_failed() {
    grep -q '"verdict":"refuted"' "$1" &&
        ! grep -v '"verdict":"proved"' "$1" | grep -v '"allocator":"llvm-fast"' >/dev/null &&
        ! grep -q 'bug in regcert' "$folder/log"
}

study() {
    local name=$1 peers=$2
    shift 2
    printf '\n### %s\n\n```text\n' "$name"
    "$regcert" compare --prover kernel --json "$folder/$name.jsonl" --allocator "$peers,$own" "$@" 2>"$folder/log" ||
        { [ $? = 1 ] && only_llvm_fast_failed "$folder/$name.jsonl"; } ||
        { cat "$folder/log" >&2 && exit 1; }
    printf '```\n'
}

paper=papers/gap-study.md
{
    sed '/^## Results$/q' "$paper"
    benches/corpus/corpus.py bitcode "${PROGRAMS:-lua,zlib,sqlite,zstd,luau}" | while read -r bitcode; do
        study "llvm-$(basename "$bitcode")" llvm-fast,llvm-basic,llvm-pbqp,llvm-greedy "$bitcode"
    done
    bridges/cranelift/scripts/corpus tuning | while read -r module; do
        name=wasm-$(basename "$module" .wasm)
        [ -f "$folder/$name.ra" ] || bridges/cranelift/scripts/regcert-wasm capture "$module" -o "$folder/$name.ra" >&2
        study "$name" fastalloc,ion "$folder/$name.ra"
    done
} >"$folder/paper.md"
cp "$folder/paper.md" "$paper"
