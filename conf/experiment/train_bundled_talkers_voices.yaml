# @package _global_
# The bundled talkers model's voice network, in ten minutes on one core that has bfloat16.
# It goes on from that of start=, whose other networks are kept. With the bundled model as start=,
# it goes on further. docs/results/talkers.md says what the folders hold.
#   mkdir old && git archive 9695377:cochsep/pretrained/talkers | tar -x -C old
#   cochsep train experiment=train_bundled_talkers_voices 'corpus=[speech/train,speech/extra]' \
#       'more_speech=[speech/more,speech/large]' more_noise=noise more_rooms=rooms \
#       start=old output=runs/talkers
task: talkers
recipe: default
network:
  adaptation_steps: 0
voices:
  train: true
  steps: 1500
  batch_size: 2
  uses: 2
  learning_rate: 0.001
  minutes: 1800
  bfloat16: true
scenes:
  reverberant_share: 0.45
  narrow_share: 0.2
  clean_share: 0.4
  lowest_snr_db: 5.0
