# @package _global_
# Trains the bundled talkers model's voice network further, on more speakers, and on music and tones.
# Give more_noise= some music. This schedule has never been run: 1,500 steps of 2 groups told voices
# apart less well than the bundled network does, so compare the two on development speakers.
#   cochsep train experiment=train_talkers_voices 'corpus=[speech/train,speech/extra]' \
#       'more_speech=[speech/more,speech/large]' more_noise=noise more_rooms=rooms \
#       start=cochsep/pretrained/talkers output=runs/talkers
task: talkers
recipe: default
network:
  adaptation_steps: 0
voices:
  train: true
  steps: 30000
  batch_size: 8
  uses: 2
  learning_rate: 0.001
  minutes: 1800
  bfloat16: true
scenes:
  reverberant_share: 0.45
  narrow_share: 0.2
  clean_share: 0.4
  lowest_snr_db: 5.0
