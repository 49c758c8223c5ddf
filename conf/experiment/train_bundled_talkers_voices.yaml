# @package _global_
# The bundled talkers model's voice network, in half an hour on one core that has bfloat16. The
# other networks are kept from start=, which train_bundled_talkers made. With the bundled model as
# start=, the voice network goes on learning. docs/results/talkers.md lists what the folders hold.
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
  width: 192
  planes: 32
  traits: 128
  steps: 7000
  batch_size: 2
  uses: 1
  learning_rate: 0.004
  minutes: 1800
  bfloat16: true
scenes:
  reverberant_share: 0.45
  narrow_share: 0.2
  clean_share: 0.35
  lowest_snr_db: 5.0
