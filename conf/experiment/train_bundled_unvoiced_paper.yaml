# @package _global_
# The bundled model of the 2012 paper's system, from LibriSpeech:
#   cochsep train experiment=train_bundled_unvoiced_paper corpus=speech/train output=runs/unvoiced-paper
task: unvoiced
recipe: paper
training_pitch: tracked  # The SVMs meet the tracker's mistakes in training, and learn to allow for them.
development_share: 0.125
pitch:
  one_pitch_bonus: 2.0
mixing:  # Many pairs and varied voices, since the model must serve other corpora.
  count: 560
  pairs: null
  augment: 0.5
svm:
  solver: compact
  vectors: 128  # The model stays under 6 MB.
  C: [1.0, 8.0]
  gamma: [0.002, 0.006]
  search_units: 8000
