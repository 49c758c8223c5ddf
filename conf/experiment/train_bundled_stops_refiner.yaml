# @package _global_
# The bundled stops model's last stage, above the bundled network. Its second run is
# train_bundled_stops_further, and experiments/train_stops.sh has the whole sequence:
#   cochsep train experiment=train_bundled_stops_refiner 'corpus=[speech/train,speech/extra]' \
#       labels=labels noise=noise/train more_speech=speech/more more_noise=noise/more \
#       rooms=rooms/train output=runs/stops-refiner
task: stops
recipe: default
refiner:
  enabled: true
  train: true
  steps: 3000
  bfloat16: true  # Turn it off on a CPU without bfloat16 instructions, where it is slow.
