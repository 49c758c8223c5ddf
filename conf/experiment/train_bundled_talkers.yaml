# @package _global_
# The bundled talkers model's separating networks, for a GPU. Its refiner is new. Its pitch network
# and its grouping go on from an earlier model's, whose commands are in this folder at that commit.
# train_bundled_talkers_voices then trains its voice network.
#   mkdir old && git archive fd72ee5:cochsep/pretrained/talkers | tar -x -C old
#   cochsep train experiment=train_bundled_talkers 'corpus=[speech/train,speech/extra]' \
#       more_speech=speech/more more_noise=noise/more more_rooms=rooms/train \
#       start=old output=runs/talkers
task: talkers
recipe: default
end_to_end: true
network:
  train: true
  steps: 6860
  batch_size: 48
  uses: 1
  learning_rate: 0.004
  minutes: 500
  bfloat16: true
refiner:
  train: true
scenes:
  reverberant_share: 0.28
  narrow_share: 0.15
  clean_share: 0.68
  turns_share: 0.06
