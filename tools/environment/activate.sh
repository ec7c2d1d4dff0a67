# shellcheck shell=bash
# Creates and activates the conda environment that environment.yml describes.

# Installs ROOT's environment into PREFIX with whichever solver is at hand.
install_environment() {
  local root=$1 prefix=$2 solver
  if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --override-channels --channel conda-forge \
      --prefix "$prefix" --file "$root/environment.yml"
    return
  fi
  for solver in mamba conda; do
    if command -v "$solver" >/dev/null; then
      # Only a file can keep these two from the user's own channels.
      sed 's/^channels:$/&\n  - nodefaults/' "$root/environment.yml" >"$prefix.yml"
      "$solver" env create --quiet --prefix "$prefix" --file "$prefix.yml"
      return
    fi
  done
  install_with_rattler "$root" "$prefix"
}

# Without a conda tool, pip fetches py-rattler, a conda solver in a wheel.
install_with_rattler() {
  local root=$1 prefix=$2 pip=(python3 -m pip)
  local solver_dir=$prefix.solver
  rm -rf "$solver_dir"
  if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
    echo "dev: install Python 3.10 or later, or one of micromamba, mamba and conda." >&2
    return 1
  fi
  if ! "${pip[@]}" --version >/dev/null 2>&1; then
    if ! python3 -m venv "$solver_dir/venv" >/dev/null 2>&1; then
      echo "dev: python3 has neither pip nor venv. Install one (python3-pip), or micromamba." >&2
      return 1
    fi
    pip=("$solver_dir/venv/bin/python" -m pip)
  fi
  PIP_ROOT_USER_ACTION=ignore "${pip[@]}" install --quiet --target "$solver_dir/lib" py-rattler==0.30.0
  PYTHONPATH=$solver_dir/lib python3 "$root/tools/environment/install.py" \
    "$root/environment.yml" "$prefix"
  rm -rf "$solver_dir"
}

# Puts ROOT's toolchain on PATH, installing it first if need be. Each version of
# environment.yml gets its own folder, so a change never leaves a stale package.
activate_environment() {
  local root=$1 home digest prefix
  if [[ $(uname -sm) != "Linux x86_64" ]]; then
    echo "dev: parashard builds on Linux x86_64 only; this is $(uname -sm)." >&2
    return 1
  fi
  home=${PARASHARD_DEV_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/parashard}
  if [[ $home == *[[:space:]]* ]]; then
    echo "dev: the toolchain cannot live in \"$home\". Set PARASHARD_DEV_HOME to a path without spaces." >&2
    return 1
  fi
  digest=$(sha256sum <"$root/environment.yml")
  mkdir -p "$home"
  prefix=$(readlink -f "$home")/env-${digest:0:12}
  if [[ ! -e $prefix/.installed ]]; then
    (
      flock 9
      [[ -e $prefix/.installed ]] && exit
      echo "dev: installing the toolchain into $prefix (once, about 700 MB to download)"
      rm -rf "$prefix"
      install_environment "$root" "$prefix"
      touch "$prefix/.installed"
    ) 9>"$prefix.lock" >&2
  fi
  export PATH=$prefix/bin:$PATH
  export PARASHARD_ENV=$prefix
}
