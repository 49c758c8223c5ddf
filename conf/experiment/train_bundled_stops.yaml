# @package _global_
# The bundled stops network, from LibriSpeech with the labels of experiments/label_stops.py:
#   cochsep train experiment=train_bundled_stops 'corpus=[speech/train,speech/extra]' labels=labels \
#       noise=noise/train output=runs/stops
task: stops
recipe: default
network:
  train: true
refiner:
  enabled: false  # It is trained afterwards, by train_bundled_stops_refiner.
