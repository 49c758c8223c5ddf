#!/usr/bin/env bash
# On a machine with a GPU: name the card, run the GPU tests, and run the benchmark.
# Usage: experiments/gpu_check.sh [SPEECH [BENCHMARK OPTIONS]]
set -euo pipefail
cd "$(dirname "$0")/.."
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH}

python -c 'import torch; print(torch.cuda.get_device_name(), "with torch", torch.__version__)'
python -m pytest -rs tests/test_devices.py tests/test_kernels.py tests/svm/test_exact.py
if [[ $# -gt 0 ]]; then
    python experiments/benchmark "$1" --device cuda --threads 8 --files 2400 --training-mixtures 500 "${@:2}"
fi
