# @package _global_
# The bundled talkers model's voice network, in 85 minutes on one core with AVX-512 BF16. It is new,
# and the other networks are those of start=. With start=bundled, it goes on from the bundled one.
# `noise` holds noise/large, noise/more and music, but for the pieces that development and tests
# use. `rooms` holds rooms/train and rooms/large.
#   mkdir old && git archive 9695377:cochsep/pretrained/talkers | tar -x -C old
#   python experiments/choose_voices.py speech/large voices
#   cochsep train experiment=train_bundled_talkers_voices 'corpus=[speech/train,speech/extra]' \
#       'more_speech=[speech/more,voices,voice/other]' more_noise=noise more_rooms=rooms \
#       start=old output=runs/talkers
#   python experiments/bundle_talkers.py runs/talkers
# The bundled network has two stages: this command at commit 407329c, which made no synthetic solo
# instruments, and then the same with start=bundled voices.steps=12000 voices.learning_rate=0.0025.
task: talkers
recipe: default
network:
  adaptation_steps: 0
voices:
  train: true
  width: 192
  band_width: 32
  traits: 128
  steps: 22000
  batch_size: 2
  uses: 1
  learning_rate: 0.004
  minutes: 1800
  bfloat16: true
scenes:
  reverberant_share: 0.45
  narrow_share: 0.22
  clean_share: 0.4
  lowest_snr_db: 5.0
