#!/usr/bin/env bash
# Train the bundled unvoiced model, and install it in the package.
# Usage: experiments/train_unvoiced.sh SPEECH [WORK [KEY=VALUE ...]]
# SPEECH holds train/ and extra/, each a folder of LibriSpeech speakers. If interrupted, the same
# command continues from the network's last checkpoint in WORK.
set -euo pipefail
speech=$1
work=${2:-runs/bundled-unvoiced}
package=$(dirname "$0")/../cochsep/pretrained/unvoiced

cochsep train experiment=train_bundled_unvoiced "corpus=[$speech/train,$speech/extra]" \
    "output=$work" "${@:3}"
mkdir -p "$package"
cp "$work"/model.json "$work"/*.safetensors "$package"
