# @package _global_
# The bundled stops model. Both networks go on from an earlier model's, whose own commands are in
# this folder at that commit. `read` holds the speakers of speech/more who read English as natives.
#   mkdir old && git archive 824eaff:cochsep/pretrained/stops | tar -x -C old
#   mkdir read && cp -r speech/more/{[0-9]*,arctic-*,vctk-*} read
#   for c in speech/train speech/extra read; do python experiments/label_stops.py $c labels --wav2vec; done
#   cochsep train experiment=train_bundled_stops 'corpus=[speech/train,speech/extra,read]' \
#       labels=labels noise=noise/train more_speech=speech/more more_noise=noise/more \
#       more_rooms=rooms/train start=old output=runs/stops
task: stops
recipe: default
network:
  train: true
  steps: 6000
  uses: 4
  learning_rate: 0.004
  minutes: 500
  bfloat16: true  # Quicker on a GPU and with AVX-512 BF16. On other CPUs, set it to false.
refiner:
  train: true
  steps: 7000
  learning_rate: 0.004
  minutes: 500
  bfloat16: true
scenes:
  reverberant_share: 0.35
  highest_snr_db: 48.0
