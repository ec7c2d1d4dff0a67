"""Makes a repository of the CUDA toolkit, or one that says that there is none."""

_OLDEST = 13

def _find_nvcc(ctx):
    home = ctx.getenv("CUDA_HOME")
    ctx.getenv("PATH")  # Bazel then looks again when it changes.
    places = [ctx.path(home + "/bin/nvcc")] if home else [ctx.which("nvcc"), ctx.path("/usr/local/cuda/bin/nvcc")]
    return _first_existing(places)

def _first_existing(paths):
    for path in paths:
        if path and path.exists:
            return path
    return None

def _between(text, start, end):
    return text.partition(start)[2].partition(end)[0]

def _notice(text):
    # buildifier: disable=print
    print(text)

def _write(ctx, nvcc = "", version = "", has_nccl = False):
    values = {"HAS_CUDA": bool(nvcc), "HAS_NCCL": has_nccl, "NVCC": str(nvcc), "NVCC_VERSION": version}
    ctx.file("toolkit.bzl", "".join(["%s = %r\n" % item for item in values.items()]))
    ctx.symlink(Label("//tools/bazel:cuda.BUILD"), "BUILD")

def _skip(ctx, reason):
    _notice("parashard is built without CUDA: %s." % reason)
    _write(ctx)

def _cuda_toolkit_impl(ctx):
    nvcc = _find_nvcc(ctx)
    if not nvcc:
        return _skip(ctx, "there is no nvcc in CUDA_HOME, or without that on PATH or in /usr/local/cuda")
    version = _between(ctx.execute([nvcc, "--version"]).stdout, ", V", "\n")
    major = version.partition(".")[0]
    if not major.isdigit() or int(major) < _OLDEST:
        return _skip(ctx, "%s is not of CUDA %d or later" % (nvcc, _OLDEST))

    # nvcc may be a link or a script, so it is asked where it and its toolkit are.
    compiler = ctx.getenv("PARASHARD_ENV", "") + "/bin/x86_64-conda-linux-gnu-g++"
    steps = ctx.execute([nvcc, "--dryrun", "-ccbin", compiler, "-E", "-x", "cu", "/dev/null"]).stderr
    include = _between(steps, ' INCLUDES="-I', '"')
    runtime = _first_existing([ctx.path("%s/../%s/libcudart_static.a" % (include, lib)) for lib in ["lib", "lib64"]])
    if not runtime or not ctx.path(include + "/cublas_v2.h").exists:
        return _skip(ctx, "the toolkit of %s lacks libcudart_static.a or cublas_v2.h" % nvcc)
    ctx.symlink(include, "include")
    ctx.symlink(runtime, "libcudart_static.a")

    nccl = _first_existing([ctx.path(folder + "/nccl.h") for folder in [include, "/usr/local/include", "/usr/include"]])
    if nccl:
        ctx.symlink(nccl, "nccl/nccl.h")
    else:
        _notice("parashard is built without NCCL: there is no nccl.h in %s or /usr/include." % ctx.path(include))
    return _write(ctx, ctx.path(_between(steps, " _HERE_=", "\n") + "/nvcc").realpath, version, bool(nccl))

cuda_toolkit = repository_rule(implementation = _cuda_toolkit_impl, local = True)
