# @package _global_
# The bundled talkers model. It keeps the pitch network and the grouping of an earlier model, whose
# own commands are in this folder at that commit. Its voices go on from there. Its last stage is new.
#   mkdir old && git archive 8e43ce7:cochsep/pretrained/talkers | tar -x -C old
#   cochsep train experiment=train_bundled_talkers 'corpus=[speech/train,speech/extra]' \
#       more_speech=speech/more more_noise=noise/more more_rooms=rooms/train \
#       start=old output=runs/talkers
task: talkers
recipe: default
network:
  adaptation_steps: 0
voices:
  train: true
  steps: 9000
  learning_rate: 0.003
  minutes: 500
  bfloat16: true  # Quicker on a GPU and with AVX-512 BF16. On other CPUs, set it to false.
refiner:
  train: true
  minutes: 500
  bfloat16: true
scenes:
  reverberant_share: 0.3
  narrow_share: 0.18
  solo_share: 0.12
