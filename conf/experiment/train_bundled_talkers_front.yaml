# @package _global_
# The unvoiced model under the bundled talkers one. Its network goes on from that of an earlier
# talkers model, whose own command is in this file at that commit:
#   mkdir old && git archive 824eaff:cochsep/pretrained/talkers | tar -x -C old
#   cochsep train experiment=train_bundled_talkers_front 'corpus=[speech/train,speech/extra]' \
#       more_speech=speech/more more_noise=noise/more more_rooms=rooms/train \
#       start=old output=runs/front
task: unvoiced
recipe: default
network:
  train: true
  steps: 3400
  uses: 4
  learning_rate: 0.003
  minutes: 500
  bfloat16: true  # Quicker on a GPU and with AVX-512 BF16. On other CPUs, set it to false.
scenes:
  reverberant_share: 0.28
  narrow_share: 0.25
  solo_share: 0.1
