# @package _global_
# The bundled stops model's last stage, above the bundled network. The labels are those of
# train_bundled_stops. Its model.json and *.safetensors are what cochsep/pretrained/stops holds:
#   cochsep train experiment=train_bundled_stops_refiner 'corpus=[speech/train,speech/extra]' \
#       labels=labels noise=noise/train more_speech=speech/more more_noise=noise/more \
#       rooms=rooms/train output=runs/stops-refiner
task: stops
recipe: default
mixing:
  count: 25  # Only for the development scores, since the threshold is kept.
refiner:
  train: true
  steps: 3000
  bfloat16: true  # Turn it off on a CPU without bfloat16 instructions, where it is slow.
