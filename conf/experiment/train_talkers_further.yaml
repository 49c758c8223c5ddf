# @package _global_
# Trains the bundled talkers model's separating networks further, on a GPU: with more speech, more
# rooms and noise, and more scenes in a telephone's band or at 8 kHz. It has never been run in full.
#   cochsep train experiment=train_talkers_further 'corpus=[speech/train,speech/extra]' \
#       'more_speech=[speech/more,speech/large]' more_noise=noise more_rooms=rooms \
#       start=cochsep/pretrained/talkers output=runs/talkers
task: talkers
recipe: default
end_to_end: true
network:
  train: true
  steps: 20000
  batch_size: 48
  uses: 1
  learning_rate: 0.002
  minutes: 2400
  bfloat16: true
refiner:
  train: true
scenes:
  reverberant_share: 0.35
  narrow_share: 0.3
  clean_share: 0.55
  turns_share: 0.06
