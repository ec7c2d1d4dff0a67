#!/usr/bin/env bash
# Fuzzes the parsers with libFuzzer, AddressSanitizer and UBSan. `./dev fuzz` calls it in the
# toolchain's environment. What it builds and finds stays in FOLDER.
set -euo pipefail
folder=$1 target=$2 seconds=$3
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
mkdir -p "$folder/$target"

toolchain=(--gcc-toolchain="$PARASHARD_ENV" --target=x86_64-conda-linux-gnu
  --sysroot="$PARASHARD_ENV/x86_64-conda-linux-gnu/sysroot")
# Without NDEBUG_SANITIZER, Abseil's hash tables get a layout that its prebuilt library lacks.
sanitizers=("-fsanitize=fuzzer,address,undefined" -fno-sanitize-recover=all -DNDEBUG_SANITIZER)
sources=(dataset/fuzz/{fuzzer,any_input}.cc dataset/{file_reader,files,schema}.cc
  dataset/{format,input}/*.cc common/{cancellation,descriptor,hash,subprocess,text}.cc)

if [[ ! -x $folder/fuzzer || -n $(find dataset common -type f -newer "$folder/fuzzer") ]]; then
  clang++ "${toolchain[@]}" "${sanitizers[@]}" -std=c++20 -O1 -gline-tables-only -DNDEBUG -w \
    -I. -isystem "$PARASHARD_ENV/include" "${sources[@]}" -o "$folder/fuzzer" \
    -L"$PARASHARD_ENV/lib" -Wl,-rpath,"$PARASHARD_ENV/lib" -Wl,--as-needed \
    "$PARASHARD_ENV"/lib/libabsl_*.so -liconv -lxxhash -lz -lzstd
fi

# seed PARSER TEXT: the text, plain and packed, under the options that read most of its columns.
seed() {
  local name=$folder/$target/seed-$1
  printf '%b' "\\0$1\\040$2" >"$name"
  { printf '%b' "\\0$1\\040" && printf '%b' "$2" | gzip; } >"$name-gzip"
  { printf '%b' "\\0$1\\040" && printf '%b' "$2" | zstd; } >"$name-zstd"
  { printf '%b' "\\0$1\\040" && printf '%b' "$2" | iconv -t UTF-16; } >"$name-utf16"
}

case $target in
  csv)
    seed 0 'title\ny;w;x;a;b\r\n1;2;1.234,5;"i:2|j";"say ""hi""\n"\n0;1;NA;;k\n'
    seed 1 "1$(printf '\\t5%.0s' {1..39})\\n"
    ;;
  multislot) seed 0 '1 1 1 0.5 2 1 2e3 3 7 8 9 0\n' ;;
  slot)
    seed 0 'y:1 w:2 x:0.5 x:1 a:7 b:9 a:8\n'
    seed 1 '1 0:3:0.5 2:7:1\n'
    seed 2 '-1 qid:3 4:0.5 9:1 # note\n'
    ;;
esac

# zstd may ask for the 2 GiB window that a frame names, though it never touches it.
FUZZ_TARGET=$target exec "$folder/fuzzer" "$folder/$target" -max_total_time="$seconds" \
  -max_len=2048 -timeout=25 -malloc_limit_mb=4096 -rss_limit_mb=4096 -artifact_prefix="$folder/"
