# @package _global_
# The bundled denoiser's first stage, in about an hour on one core with AVX-512 BF16. It goes on from
# the refiner of commit 9695377's stops model. To train on from the bundled one, leave out start=.
#   mkdir old && git archive 9695377:cochsep/pretrained/stops | tar -x -C old
#   choose="python experiments/choose_clean_speech.py"
#   $choose speech/large clean/large --skip gsc asc --most 25
#   $choose speech/more clean/more --floor-db -32 --most 40
#   for c in train extra; do $choose speech/$c clean/$c --floor-db -28; done
#   cochsep train experiment=train_bundled_speech corpus=clean/large noise=noise/large \
#       'more_speech=[clean/more,clean/train,clean/extra,voice/other]' \
#       'more_noise=[noise/train,noise/more,music]' 'more_rooms=[rooms/train,rooms/large]' \
#       scenes.reverberant_share=0.18 scenes.narrow_share=0.06 scenes.clean_share=0.04 \
#       scenes.coded_share=0 start=old output=runs/speech
#   python experiments/bundle_denoiser.py runs/speech
# The bundled model went on from that without start=, and with the default scenes.* keys: 20,000
# steps at a learning rate of 0.0015, 4,000 at 0.0007 and 12,000 at 0.0008. It kept the last step of
# each, since the development score has no held vowels. Only the last stage had scenes of 4 s in
# batches of 4, the loss term `dropped`, and fixed batch-norm statistics. The others had 2 s and 8.
task: speech
development_share: 0.02
network:
  steps: 11000
  batch_size: 4
  uses: 3
  learning_rate: 0.003
  minutes: 900
  bfloat16: true
