#!/usr/bin/env bash
# Train the bundled unvoiced model, and install it in the package.
# Usage: experiments/train_unvoiced.sh SPEECH [WORK]
# SPEECH holds train/ and extra/, each a folder of LibriSpeech speakers. If interrupted, the same
# command continues from the network's last checkpoint in WORK. bfloat16 is the quicker on a GPU
# and on a CPU with AVX-512 BF16; on other CPUs, leave that key out.
set -euo pipefail
speech=$1
work=${2:-runs/bundled-unvoiced}
package=$(dirname "$0")/../cochsep/pretrained/unvoiced

cochsep train "corpus=[$speech/train,$speech/extra]" "output=$work" \
    network.train=true network.bfloat16=true
mkdir -p "$package"
cp "$work"/model.json "$work"/*.safetensors "$package"
