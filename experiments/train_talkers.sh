#!/usr/bin/env bash
# Train the bundled talkers model on the bundled unvoiced model, and install it in the package.
# Usage: experiments/train_talkers.sh SPEECH [WORK [KEY=VALUE ...]]
# SPEECH and WORK are as for train_unvoiced.sh.
set -euo pipefail
speech=$1
work=${2:-runs/bundled-talkers}
package=$(dirname "$0")/../cochsep/pretrained/talkers

cochsep train experiment=train_bundled_talkers "corpus=[$speech/train,$speech/extra]" \
    "output=$work" "${@:3}"
mkdir -p "$package"
cp "$work"/model.json "$work"/*.safetensors "$package"
