# shellcheck shell=bash
# What the scripts in tools/ share. Every message goes to standard error.

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
# shellcheck disable=SC2034
peers=${OPPERF_PEERS:-${XDG_CACHE_HOME:-$HOME/.cache}/opperf/peers}

say() { printf 'opperf: %s\n' "$*" >&2; }
die() {
  say "$*"
  exit 2
}

case "$(uname -s) $(uname -m)" in
  "Linux x86_64" | "Linux aarch64") ;;
  *) die "this is $(uname -s) on $(uname -m), but opperf needs Linux on x86-64 or 64-bit Arm" ;;
esac

# An active conda environment that has a compiler and oneDNN, as environment.yml's does, takes the place
# of Debian's packages. Its build has a folder of its own.
conda='' build_folder=$root/build toolchain=()
if [[ -n ${CONDA_PREFIX:-} && -x $CONDA_PREFIX/bin/c++ && -d $CONDA_PREFIX/lib/cmake/dnnl ]]; then
  conda=$CONDA_PREFIX build_folder=$root/build-conda
  toolchain=("-DCMAKE_PREFIX_PATH=$conda" "-DCMAKE_C_COMPILER=$conda/bin/cc" "-DCMAKE_CXX_COMPILER=$conda/bin/c++")
  export PKG_CONFIG_LIBDIR=$conda/lib/pkgconfig:$conda/share/pkgconfig
fi

# Installs those of the Debian packages that are missing. Without apt, CMake says what it lacks.
install_packages() {
  [[ -z $conda ]] || return 0
  command -v dpkg-query >/dev/null && command -v apt-get >/dev/null || return 0
  local installed package missing=() as_root=()
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
  for package in "$@"; do
    [[ $'\n'$installed$'\n' == *$'\n'"installed $package"$'\n'* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null ||
      die "as root, run: apt-get install ${missing[*]}; or, without root, see environment.yml"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  # One unreachable source need not stop the packages that others have.
  "${as_root[@]}" apt-get update -qq >&2 || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -o DPkg::Lock::Timeout=600 install -y -qq --no-install-recommends "${missing[@]}" </dev/null >&2 ||
    die "could not install ${missing[*]}"
}

install_build_packages() {
  # Debian's CMake package for oneDNN looks for OpenCL. The OpenMP OpenBLAS shares our thread pool.
  install_packages g++ cmake ninja-build pkg-config ccache \
    libdnnl-dev ocl-icd-opencl-dev libhwy-dev libsleef-dev libopenblas-openmp-dev \
    liblapacke-dev libdlpack-dev \
    libbenchmark-dev libcli11-dev libfmt-dev nlohmann-json3-dev libgtest-dev libgmock-dev libzstd-dev
}

find_conda() { type -P micromamba || type -P mamba || type -P conda; }
find_nvcc() { command -v nvcc || command -v "${CUDA_HOME:-/usr/local/cuda}/bin/nvcc"; }
has_gpu() { [[ $(nvidia-smi -L 2>/dev/null) == GPU* ]]; }

# suits_cuda_module NVCC: otherwise it prints what the module needs. cmake/cuda.cmake has the same versions.
suits_cuda_module() {
  local release header
  release=$("$1" --version | sed -n 's/.*release \([0-9.]*\).*/\1/p')
  if ! printf '12.8\n%s\n' "$release" | sort -CV; then
    echo "CUDA 12.8 or later, and $1 is ${release:-of no known version}"
    return 1
  fi
  for header in {"$(dirname "$(readlink -f "$1")")/../include",/usr/include,/usr/include/*}/cudnn_version.h; do
    [[ -f $header ]] || continue
    release=$(sed -n 's/^#define CUDNN_MAJOR *//p' "$header")
    ((release >= 9)) && return 0
    echo "cuDNN 9 or later, and $header is of version $release"
    return 1
  done
  echo "the headers of cuDNN 9 or later"
  return 1
}

# Sets `cuda_options` for CMake from OPPERF_CUDA: on, off, or auto, which is on with a GPU and a toolkit that suits.
choose_cuda() {
  local nvcc needed wanted=${OPPERF_CUDA:-auto}
  cuda_options=(-DOPPERF_CUDA=OFF)
  case "${wanted,,}" in
    off | 0) return 0 ;;
    on | 1) nvcc=$(find_nvcc) || die "OPPERF_CUDA=on needs nvcc, from the CUDA Toolkit" ;;
    auto)
      has_gpu && nvcc=$(find_nvcc) || return 0
      needed=$(suits_cuda_module "$nvcc") || { say "building without the CUDA module, which needs $needed" && return 0; }
      ;;
    *) die "OPPERF_CUDA is \"$wanted\", not one of on, off, auto" ;;
  esac
  cuda_options=(-DOPPERF_CUDA=ON "-DCMAKE_CUDA_COMPILER=$nvcc")
  if [[ -n ${CUDAARCHS:-} ]] || has_gpu; then
    cuda_options+=("-DCMAKE_CUDA_ARCHITECTURES=${CUDAARCHS:-native}")
  fi
}

# build FOLDER TARGET [CMAKE_OPTION...]: brings the target up to date, quietly if it is already.
build() {
  local folder=$1 target=$2 log
  shift 2
  set -- "${toolchain[@]}" "$@"
  mkdir -p "$folder"
  (
    flock 9
    if [[ ! -f $folder/build.ninja || $(cat "$folder/options" 2>/dev/null) != "$*" ]]; then
      # CMake remembers where it found each library, which may be in another environment.
      if [[ -n $conda ]] || grep -qs CMAKE_PREFIX_PATH "$folder/options"; then rm -f "$folder/CMakeCache.txt"; fi
      log=$(cmake -S "$root" -B "$folder" -G Ninja "$@" 2>&1) || die "CMake failed:"$'\n'"$log"
      printf '%s' "$*" >"$folder/options"
    fi
    ninja -C "$folder" -j "$(nproc)" "$target" 2>&1 | show_build >&2
    ((PIPESTATUS[0] == 0)) || die "the build failed"
  ) 9>"$folder/lock" || exit 2
}

# Passes on Ninja's output once it has real work, with its steps on one line on a terminal.
show_build() {
  local line started='' ending=''
  while IFS= read -r line; do
    [[ $line == "ninja: Entering"* || $line == "ninja: no work"* || $line == *"Re-checking globbed"* ]] && continue
    [[ -n $started ]] || say "building; from cold this takes a few minutes"
    started=yes
    if [[ -t 2 && $line == \[*/*\]* ]]; then
      printf '\r\033[K%.79s' "$line"
      ending=$'\r\033[K'
    else
      printf '%s%s\n' "$ending" "$line"
      ending=''
    fi
  done
  printf '%s' "$ending"
}

# Prints this CPU's best instruction set, unless the build folder was made for another or for all: then it prints "all".
host_simd() {
  local flags best=all
  flags="$(grep -m 1 ^flags /proc/cpuinfo || true) "
  [[ $flags != *" avx2 "* ]] || best=avx2
  [[ $flags != *" avx512vl "* ]] || best=avx512
  if [[ -f $build_folder/options ]] && ! grep -q "OPPERF_SIMD_TARGETS=$best" "$build_folder/options"; then best=all; fi
  echo "$best"
}

# set_up TARGET [SIMD]: installs what is missing, and builds the target in `build_folder`, by default for all instruction sets.
set_up() {
  install_build_packages
  choose_cuda
  build "$build_folder" "$1" "${cuda_options[@]}" "-DOPPERF_SIMD_TARGETS=${2:-all}"
}

# set_up_environment FOLDER PIP_ARGUMENT...: makes a virtual environment with those packages, unless it has them.
set_up_environment() {
  local folder=$1
  shift
  [[ $(cat "$folder/packages" 2>/dev/null) != "$*" ]] || return 0
  install_packages python3 python3-venv
  say "installing $* for Python"
  { python3 -m venv "$folder" && "$folder/bin/pip" install -q "$@"; } >&2 || die "could not install $*"
  printf '%s' "$*" >"$folder/packages"
}

# Installs what the Python tests and the linters need into a virtual environment, which `python_tools` names. The
# linters are pinned, so that a new release cannot fail a commit that passed. So is NumPy, whose type hints mypy reads.
set_up_python() {
  python_tools=$build_folder/python-tools
  set_up_environment "$python_tools" cloudpickle jsonschema pytest numpy==2.4.6 ruff==0.17.8 mypy==2.5.0 deno==2.9.9
}
