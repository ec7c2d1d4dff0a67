"""The flags of the compiler, the linker and clang-tidy."""

load("@env//:prefix.bzl", "PREFIX")

# Gives Clang the C and C++ libraries of the environment's GCC.
_TARGET_FLAGS = [
    "--no-default-config",
    "--gcc-toolchain=" + PREFIX,
    "--target=x86_64-conda-linux-gnu",
    "--sysroot=" + PREFIX + "/x86_64-conda-linux-gnu/sysroot",
    "-pthread",
]

COMPILE_FLAGS = _TARGET_FLAGS + [
    "-std=c++20",
    "-fPIC",
    "-isystem",
    PREFIX + "/include",
    # Generated headers are not ours to warn of or to lint.
    "--system-header-prefix=proto/",
    # The prebuilt Abseil was compiled with this, and its headers must agree.
    "-DNDEBUG",
    # Later versions mangle some templates unlike GCC, which has built the environment's libraries.
    "-fclang-abi-compat=17",
    "-Wall",
    "-Wextra",
    "-Wno-missing-field-initializers",
    "-Werror",
    # No fused multiply-add, so a rule gives the same bits on every processor.
    "-ffp-contract=off",
    "-fno-math-errno",
]

OPTIMIZED_FLAGS = [
    "-O2",
    "-fstack-protector",
    "-fno-semantic-interposition",
]

SANITIZED_FLAGS = [
    "-O1",
    "-gline-tables-only",
    "-gdwarf-4",
    "-fno-omit-frame-pointer",
    # Otherwise Abseil's hash tables get a layout that its prebuilt library lacks.
    "-DNDEBUG_SANITIZER",
]

LINK_FLAGS = _TARGET_FLAGS + [
    "--ld-path=" + PREFIX + "/bin/mold",
    "-L" + PREFIX + "/lib",
    "-Wl,-rpath," + PREFIX + "/lib",
    # Lets the environment's libraries find their own dependencies.
    "-Wl,--disable-new-dtags",
    "-Wl,--as-needed",
    "-Wl,-z,relro,-z,now",
]

def include_precompiled(file):
    # Bazel keeps the file fresh, so Clang need not check each header in it again.
    return ["-include-pch", file.path, "-Xclang", "-fno-validate-pch"]
