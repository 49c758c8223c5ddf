# @package _global_
# The bundled stops model's network and threshold, for a GPU. The network goes on from that of
# version 0.1.0. train_bundled_speech then tunes the refiner, and bundles it.
# Emo-DB is German, which the labeller does not know, so it is left out.
#   mkdir old && git archive fd72ee5:cochsep/pretrained/stops | tar -x -C old
#   for c in speech/train speech/extra speech/more; do python experiments/label_stops.py $c labels --wav2vec; done
#   rm -r labels/emodb-*
#   cochsep train experiment=train_bundled_stops 'corpus=[speech/train,speech/extra,speech/more]' \
#       labels=labels noise=noise/train more_noise=noise/more more_rooms=rooms/train \
#       start=old output=runs/stops
task: stops
recipe: default
false_stops_per_minute: 33.0
release_probability: 0.45
network:
  train: true
  steps: 3400
  batch_size: 48
  learning_rate: 0.004
  minutes: 500
  bfloat16: true
refiner:
  train: true
  steps: 5000
  batch_size: 48
  uses: 2
  minutes: 500
  bfloat16: true
scenes:
  reverberant_share: 0.25
  narrow_share: 0.08
  highest_snr_db: 48.0
