# @package _global_
# A stops network that learns in rooms, from more noises and through band limits, with a last stage
# above it. No such model is bundled, and these settings have not been tuned. Label each corpus with
# experiments/label_stops.py first:
#   cochsep train experiment=train_stops_on_scenes 'corpus=[speech/train,speech/extra,speech/more]' \
#       labels=labels noise=noise/train more_noise=noise/more rooms=rooms/train output=runs/scenes
task: stops
recipe: default
network:
  train: true
  steps: 20000
  uses: 2
  minutes: 300
refiner:
  train: true
  steps: 20000
scenes:
  reverberant_share: 0.35
