# @package _global_
# More training for both networks of a stops model, in rooms and on more speakers. No such model is
# bundled, and these settings are not tuned. `read` holds the native readers of English in speech/more:
#   mkdir read && cp -r speech/more/{[0-9]*,arctic-*,vctk-*} read
#   for c in speech/train speech/extra read; do python experiments/label_stops.py $c labels --wav2vec; done
#   cochsep train experiment=train_stops_further 'corpus=[speech/train,speech/extra,read]' \
#       labels=labels noise=noise/train more_speech=speech/more more_noise=noise/more \
#       more_rooms=rooms/train start=cochsep/pretrained/stops output=runs/further
task: stops
recipe: default
network:
  train: true
  steps: 15000
  uses: 2
  learning_rate: 0.004
  minutes: 500
  bfloat16: true  # Quicker on a GPU and with AVX-512 BF16. On other CPUs, set it to false.
refiner:
  train: true
  steps: 15000
  learning_rate: 0.004
  minutes: 500
  bfloat16: true
scenes:
  reverberant_share: 0.35
  highest_snr_db: 48.0
