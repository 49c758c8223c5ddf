#!/usr/bin/env bash
# Model-label the stops of LibriSpeech, train the bundled stops model, and install it.
# Usage: experiments/train_stops.sh DATA [WORK [KEY=VALUE ...]]
# DATA holds speech/train, speech/extra and noise/train. If interrupted, the same command continues.
set -euo pipefail
data=$1
work=${2:-runs/bundled-stops}
here=$(dirname "$0")
package=$here/../cochsep/pretrained/stops

for part in train extra; do
    python "$here/label_stops.py" "$data/speech/$part" "$work/labels"
done
cochsep train experiment=train_bundled_stops "corpus=[$data/speech/train,$data/speech/extra]" \
    "labels=$work/labels" "noise=$data/noise/train" "output=$work" overwrite=true "${@:3}"
mkdir -p "$package"
cp "$work"/model.json "$work"/*.safetensors "$package"
