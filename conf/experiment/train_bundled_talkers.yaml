# @package _global_
# The bundled talkers model, on the model of train_bundled_talkers_front. Its grouping and its voices
# go on from those of the same earlier model. Its last stage is new.
#   cochsep train experiment=train_bundled_talkers 'corpus=[speech/train,speech/extra]' \
#       more_speech=speech/more more_noise=noise/more more_rooms=rooms/train \
#       unvoiced=runs/front start=old output=runs/talkers
task: talkers
recipe: default
network:
  train: true
  steps: 3400
  batch_size: 4
  uses: 4
  learning_rate: 0.003
  minutes: 500
  bfloat16: true  # Quicker on a GPU and with AVX-512 BF16. On other CPUs, set it to false.
voices:
  train: true
  steps: 2400
  learning_rate: 0.003
  minutes: 500
  bfloat16: true
refiner:
  train: true
  minutes: 500
  bfloat16: true
scenes:
  reverberant_share: 0.3
  narrow_share: 0.18
  solo_share: 0.12
