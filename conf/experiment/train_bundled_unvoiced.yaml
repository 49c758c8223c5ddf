# @package _global_
# The bundled unvoiced model. Its network goes on from the first release's, which OLD holds:
#   git archive ebfa027 cochsep/pretrained | tar -x --strip-components=2 -C OLD
#   cochsep train experiment=train_bundled_unvoiced 'corpus=[speech/train,speech/extra]' \
#       more_speech=speech/more more_noise=noise/more more_rooms=rooms/train \
#       start=OLD/unvoiced output=runs/unvoiced
task: unvoiced
recipe: default
network:
  train: true
  steps: 8000
  uses: 4
  learning_rate: 0.004
  minutes: 500
  bfloat16: true  # Quicker on a GPU and with AVX-512 BF16. On other CPUs, set it to false.
