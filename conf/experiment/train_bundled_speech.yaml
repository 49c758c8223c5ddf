# @package _global_
# The bundled denoiser's last stage, in an hour on one core with AVX-512 BF16. This command goes on
# from the bundled weights.
#   choose="python experiments/choose_clean_speech.py"
#   $choose speech/large clean/large --skip gsc asc --most 25
#   $choose speech/more clean/more --floor-db -32 --most 40
#   for c in train extra; do $choose speech/$c clean/$c --floor-db -28; done
#   cochsep train experiment=train_bundled_speech corpus=clean/large noise=noise/large \
#       'more_speech=[clean/more,clean/train,clean/extra,voice/other]' \
#       'more_noise=[noise/train,noise/more,music]' 'more_rooms=[rooms/train,rooms/large]' \
#       output=runs/speech
#   python experiments/bundle_denoiser.py runs/speech
# The bundled weights come from the refiner of commit 9695377's stops model, by these stages:
#   steps   learning rate   batch      settings
#   11,000  0.003           8 x 2 s    this file at commit c720d06
#   20,000  0.0015          8 x 2 s    the same, with telephone codecs
#    4,000  0.0007          8 x 2 s    the same, with steadier held vowels
#   12,000  0.0008          4 x 4 s    this file
# The last two have the weights of their last step, taken in place of the best step that `train`
# keeps, because the development score has no held vowels.
task: speech
seed: 5
development_share: 0.02
network:
  steps: 12000
  batch_size: 4
  uses: 3
  learning_rate: 0.0008
  minutes: 900
  bfloat16: true
mixing:
  count: 40
