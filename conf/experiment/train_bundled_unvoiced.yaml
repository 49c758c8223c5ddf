# @package _global_
# The bundled unvoiced model, for a GPU. Its network goes on from that of version 0.1.0:
#   mkdir old && git archive fd72ee5:cochsep/pretrained/unvoiced | tar -x -C old
#   cochsep train experiment=train_bundled_unvoiced 'corpus=[speech/train,speech/extra]' \
#       more_speech=speech/more more_noise=noise/more more_rooms=rooms/train \
#       start=old output=runs/unvoiced
task: unvoiced
recipe: default
network:
  train: true
  steps: 6500
  batch_size: 64
  uses: 2
  learning_rate: 0.005
  minutes: 500
  bfloat16: true
scenes:
  reverberant_share: 0.08
  narrow_share: 0.1
  clean_share: 0.75
  solo_share: 0.03
  turns_share: 0.03
