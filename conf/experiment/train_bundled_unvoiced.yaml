# @package _global_
# The bundled unvoiced model, from LibriSpeech:
#   cochsep train experiment=train_bundled_unvoiced 'corpus=[speech/train,speech/extra]' output=runs/unvoiced
# The bundled one is from version 0.1.0, which mixed a fixed pool of voices and not scenes.
task: unvoiced
recipe: default
network:
  train: true
  bfloat16: true  # Quicker on a GPU and with AVX-512 BF16. On other CPUs, set it to false.
