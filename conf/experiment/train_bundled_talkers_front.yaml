# @package _global_
# The unvoiced model under the bundled talkers one. It goes on from the bundled unvoiced network:
#   cochsep train experiment=train_bundled_talkers_front 'corpus=[speech/train,speech/extra]' \
#       more_speech=speech/more more_noise=noise/more more_rooms=rooms/train \
#       start=cochsep/pretrained/unvoiced output=runs/front
task: unvoiced
recipe: default
network:
  train: true
  steps: 8000
  uses: 4
  learning_rate: 0.004
  minutes: 500
  bfloat16: true  # Quicker on a GPU and with AVX-512 BF16. On other CPUs, set it to false.
