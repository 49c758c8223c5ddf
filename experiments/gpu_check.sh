#!/usr/bin/env bash
# On a machine with a GPU: name the card, run the GPU tests, and time separation.
# Usage: experiments/gpu_check.sh [CORPUS]
set -euo pipefail
cd "$(dirname "$0")/.."

python -c 'import torch; print(torch.cuda.get_device_name(), "with torch", torch.__version__)'
python -m pytest -rs tests/test_devices.py tests/svm/test_exact.py
if [[ $# -gt 0 ]]; then
    PYTHONPATH=. python experiments/benchmark_separate.py "$1" --device cuda --mixtures 600
fi
