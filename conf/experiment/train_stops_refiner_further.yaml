# @package _global_
# More training for a stops model's last stage, on scenes that it has not met. The data keys are
# those of train_bundled_stops_refiner:
#   cochsep train experiment=train_stops_refiner_further start=cochsep/pretrained/stops \
#       'corpus=[speech/train,speech/extra]' labels=labels noise=noise/train \
#       more_speech=speech/more more_noise=noise/more rooms=rooms/train output=runs/stops-further
task: stops
recipe: default
refiner:
  train: true
  steps: 30000
  uses: 3
  learning_rate: 0.003
  bfloat16: true  # Turn it off on a CPU without bfloat16 instructions, where it is slow.
