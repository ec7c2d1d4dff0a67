# Everything that builds, tests and lints parashard. `./dev` installs it.
channels:
  - conda-forge
dependencies:
  # Clang compiles against the C++ library of this GCC, which is also the host compiler of nvcc.
  # The old sysroot keeps binaries running on glibc 2.28.
  - bazel=7.7.1
  - clangxx=22.1.0
  - compiler-rt=22.1.0
  - gxx_linux-64=14.4
  - mold=2.40.4
  - sysroot_linux-64=2.28
  # Libraries
  - aws-sdk-cpp=1.11.833
  - cli11=2.7.2
  - cpp-httplib=0.43.2
  - cppzmq=4.11.0
  - fast_float=8.1.0
  - flatbuffers=25.12.19
  - libabseil=20260107.1
  - libhwy=1.4.0
  - libsodium=1.0.22
  - nanobind=2.12.0
  - nlohmann_json=3.12.0
  - numpy=2.5.4
  - onednn ==3.13.4 omp*
  - prometheus-cpp=1.3.0
  - python=3.12
  - rocksdb ==11.8.1 *default
  - simdjson=4.6.11
  - tomlplusplus=3.3.0
  - xxhash=0.8.3
  - zeromq=4.3.5
  - zlib=1.3.2
  # Tests
  - boto3=1
  - gmock=1.17.0
  - gtest=1.17.0
  - ml_dtypes=0.5.4
  - pytest=9.1.1
  - pytest-xdist=3.8.0
  - safetensors=0.8.0
  # Linters. clang-tidy finds its own headers only if its version is Clang's.
  - buildifier=8.5.1
  - clang-tools=22.1.0
  - mypy=1.20.0
  - ruff=0.16.9
  - shellcheck=0.11.0
