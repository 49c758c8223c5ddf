# @package _global_
# The bundled unvoiced model, from LibriSpeech:
#   cochsep train experiment=train_bundled_unvoiced 'corpus=[speech/train,speech/extra]' output=runs/unvoiced
task: unvoiced
recipe: default
network:
  train: true
  bfloat16: true  # Quicker on a GPU and with AVX-512 BF16. On other CPUs, set it to false.
