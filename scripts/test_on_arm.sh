#!/usr/bin/env bash
# Runs the kernel tests on an emulated 64-bit Arm. It needs Debian 12 with qemu-user, micromamba and uv.
#   scripts/test_on_arm.sh [PYTEST ARGUMENTS]
# QEMU_CPU=cortex-a53 is a processor without sdot. Downloads and kernels are kept in ARM_ROOT.
set -euo pipefail
cd "$(dirname "$0")/.."
root=${ARM_ROOT:-${XDG_CACHE_HOME:-$HOME/.cache}/nervpy-arm}
version=$(cat .python-version)
python=$root/python/bin/python$version

if [ ! -e "$root/complete" ]; then
  mkdir -p "$root"/apt/{lists,archives}/partial
  touch "$root/apt/status"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State="$root/apt" -o Dir::State::status="$root/apt/status" -o Dir::Cache="$root/apt")
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends libstdc++6
  for package in "$root"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  touch "$root/complete"
fi
if [ ! -e "$python" ]; then
  micromamba create --quiet --yes --no-pyc --prefix "$root/python" --platform linux-aarch64 -c conda-forge "python=$version"
fi
uv pip install --quiet --target "$root/lib/python$version/site-packages" --python-platform aarch64-manylinux_2_36 \
  --python-version "$version" --editable . hypothesis pytest

# Under QEMU, LLVM would read the host's processor.
export QEMU_CPU=${QEMU_CPU:-neoverse-n1} NUMBA_CPU_FEATURES=+neon
export NUMBA_CPU_NAME=$QEMU_CPU NUMBA_CACHE_DIR="$root/kernels" PYTHONUSERBASE="$root"
[ $# -gt 0 ] || set -- tests/cumat tests/training/test_precision.py tests/quant/test_qlstm.py \
  tests/runtime/test_stream.py::test_any_cutting_equals_one_call tests/program/test_kernels.py
qemu-aarch64 -L "$root" "$python" -m pytest -p no:cacheprovider "$@"
