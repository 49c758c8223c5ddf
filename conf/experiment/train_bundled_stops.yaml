# @package _global_
# The bundled stops model. It keeps the network and the threshold of version 0.1.0. Its last stage
# goes on from an earlier model's, whose own command is in this folder at that commit:
#   mkdir old && git archive 824eaff:cochsep/pretrained/stops | tar -x -C old
#   for c in speech/train speech/extra; do python experiments/label_stops.py $c labels --wav2vec; done
#   cochsep train experiment=train_bundled_stops 'corpus=[speech/train,speech/extra]' \
#       labels=labels noise=noise/train more_speech=speech/more more_noise=noise/more \
#       more_rooms=rooms/train start=old output=runs/stops
task: stops
recipe: default
mixing:
  count: 25  # Only for the development scores, since the threshold is kept.
refiner:
  train: true
  steps: 7000
  learning_rate: 0.004
  minutes: 500
  bfloat16: true  # Quicker on a GPU and with AVX-512 BF16. On other CPUs, set it to false.
scenes:
  reverberant_share: 0.35
  highest_snr_db: 48.0
