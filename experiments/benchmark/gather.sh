#!/usr/bin/env bash
# Gathers what the accelerator check needs on a machine without a network. See docs/hardware.md.
set -euo pipefail

if (($# < 3)); then
  echo "usage: $0 FOLDER PYTHON_VERSION TREEBANK_FOLDER [REQUIREMENT ...]" >&2
  exit 2
fi
folder=$1 python_version=$2 treebank=$3
shift 3
project=$(dirname "$0")/../..

# The project's requirements, less those that come with JAX, Flax, Optax, Orbax and Matplotlib.
# TensorBoard is taken without its own, which only its server needs.
left_out='flax|jax|matplotlib|ml_dtypes|numpy|optax|orbax-checkpoint|psutil|scipy|tensorstore|tensorboard'
listing='import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["project"]["dependencies"], sep="\n")'
needed=$(python3 -c "$listing" <"$project/pyproject.toml" | grep -Ev "^($left_out)\b")
mapfile -t requirements <<<"$needed"
requirements+=(dill nltk) # for SuPar
platforms=(--platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64)
download=(python3 -m pip download --quiet --dest "$folder/wheels" --only-binary :all:
  --python-version "$python_version" "${platforms[@]}")

mkdir -p "$folder/wheels" "$folder/treebank"
cp "$treebank"/*.conllu "$folder/treebank"
"${download[@]}" "${requirements[@]}" "$@"
# The peers' dependencies would bring gigabytes of PyTorch.
"${download[@]}" --no-deps tensorboard supar==1.1.4 torch-struct==0.5
python3 -m pip wheel --quiet --no-deps --wheel-dir "$folder/wheels" "$project"

cat >"$folder/run.sh" <<SCRIPT
#!/usr/bin/env bash
set -euo pipefail
here=\$(dirname "\$0")
install=(python3 -m pip install --quiet --no-index --find-links "\$here/wheels")
"\${install[@]}" ${requirements[*]@Q} ${*@Q}
"\${install[@]}" --no-deps tensorboard supar torch-struct
"\${install[@]}" --no-deps --force-reinstall jaxparse # An earlier one has the same version.
python3 -m experiments.benchmark --only accelerator --data "\$here/treebank" "\$@"
SCRIPT
du -sh "$folder"
