# shellcheck shell=bash
# Creates and activates conda environments.

# Installs the environment of FILE into PREFIX with whichever solver is at hand.
install_environment() {
  local file=$1 prefix=$2 solver
  if command -v micromamba >/dev/null; then
    # Its --quiet would hide errors too.
    micromamba create --yes --override-channels --channel conda-forge \
      --prefix "$prefix" --file "$file" >"$prefix.log" 2>&1 && return
    tail -n 30 "$prefix.log"
    return 1
  fi
  for solver in mamba conda; do
    if command -v "$solver" >/dev/null; then
      # Only a file can keep these two from the user's own channels.
      sed 's/^channels:$/&\n  - nodefaults/' "$file" >"$prefix.yml"
      "$solver" env create --quiet --prefix "$prefix" --file "$prefix.yml"
      return
    fi
  done
  install_with_rattler "$file" "$prefix"
}

# Without a conda tool, pip fetches py-rattler, a conda solver in a wheel.
install_with_rattler() {
  local file=$1 prefix=$2 python=${_PARASHARD_DEV_PYTHON:-python3}
  local solver_dir=$prefix.solver pip=("$python" -m pip)
  rm -rf "$solver_dir"
  if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
    echo "dev: install Python 3.10 or later, or one of micromamba, mamba and conda." >&2
    return 1
  fi
  if ! "${pip[@]}" --version >/dev/null 2>&1; then
    if ! "$python" -m venv "$solver_dir/venv" >/dev/null 2>&1; then
      echo "dev: $python has neither pip nor venv. Install one (python3-pip), or micromamba." >&2
      return 1
    fi
    pip=("$solver_dir/venv/bin/python" -m pip)
  fi
  PIP_ROOT_USER_ACTION=ignore PIP_REQUIRE_VIRTUALENV=0 \
    "${pip[@]}" install --quiet --no-user --target "$solver_dir/lib" py-rattler==0.30.0
  PYTHONPATH=$solver_dir/lib "$python" "$(dirname "${BASH_SOURCE[0]}")/install.py" "$file" "$prefix"
  rm -rf "$solver_dir"
}

# Sets `environment` to the folder of FILE's environment, installing it first if need be. WHAT
# describes it. Each version of a file gets its own folder, so a change leaves no stale package.
provide_environment() {
  local file=$1 what=$2 home digest prefix
  if [[ $(uname -sm) != "Linux x86_64" ]]; then
    echo "dev: parashard builds on Linux x86_64 only; this is $(uname -sm)." >&2
    return 1
  fi
  home=${PARASHARD_DEV_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/parashard}
  if [[ $home == *[[:space:]]* ]]; then
    echo "dev: the toolchain cannot live in \"$home\". Set PARASHARD_DEV_HOME to a path without spaces." >&2
    return 1
  fi
  digest=$(sha256sum <"$file")
  mkdir -p "$home"
  prefix=$(readlink -f "$home")/env-${digest:0:12}
  if [[ ! -e $prefix/.installed ]]; then
    (
      flock 9
      [[ -e $prefix/.installed ]] && exit
      echo "dev: installing $what into $prefix (once)"
      rm -rf "$prefix"
      install_environment "$file" "$prefix"
      touch "$prefix/.installed"
    ) 9>"$prefix.lock" >&2
  fi
  environment=$prefix
}

# Puts ROOT's toolchain on PATH.
activate_environment() {
  provide_environment "$1/environment.yml" "the toolchain, a 700 MB download,"
  export PATH=$environment/bin:$PATH
  export PARASHARD_ENV=$environment
}
