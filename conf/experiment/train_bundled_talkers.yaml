# @package _global_
# The bundled talkers model, built on the bundled unvoiced one, from LibriSpeech:
#   cochsep train experiment=train_bundled_talkers 'corpus=[speech/train,speech/extra]' output=runs/talkers
task: talkers
recipe: default
network:
  train: true
  bfloat16: true  # Quicker on a GPU and with AVX-512 BF16. On other CPUs, set it to false.
