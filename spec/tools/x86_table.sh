#!/bin/bash
# Prints the table of x86 folds and commutes: spec/tools/x86_table.sh > spec/src/equation/x86.txt
# A change to that file needs a new EQUATIONS_VERSION.
set -euo pipefail
program=$(mktemp)
trap 'rm -f "$program"' EXIT
read -ra flags <<<"$(llvm-config-22 --cxxflags --ldflags | xargs)"
# The shared library hides the fold tables.
read -ra libraries <<<"$(llvm-config-22 --link-static --libs x86codegen | xargs)"
clang++-22 "$(dirname "$0")/x86_table.cpp" "${flags[@]}" "${libraries[@]}" -fuse-ld=lld \
    -lz3 -l:libz.so.1 -l:libzstd.so.1 -o "$program"
"$program"
