# @package _global_
# The bundled talkers model, built on the bundled unvoiced one. Its grouping goes on from the first
# release's, which OLD holds as for train_bundled_unvoiced:
#   cochsep train experiment=train_bundled_talkers 'corpus=[speech/train,speech/extra]' \
#       more_speech=speech/more more_noise=noise/more more_rooms=rooms/train \
#       start=OLD/talkers output=runs/talkers
# Bundle it without network.safetensors and svm.safetensors, which it finds in its base.
task: talkers
recipe: default
network:
  train: true
  steps: 6500
  batch_size: 4
  uses: 4
  learning_rate: 0.004
  minutes: 500
  bfloat16: true  # Quicker on a GPU and with AVX-512 BF16. On other CPUs, set it to false.
voices:
  enabled: true
  train: true
  minutes: 500
  bfloat16: true
