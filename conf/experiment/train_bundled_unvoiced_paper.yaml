# @package _global_
# The bundled model of the 2012 paper's system, from LibriSpeech:
#   cochsep train experiment=train_bundled_unvoiced_paper corpus=speech/train output=runs/unvoiced-paper
task: unvoiced
recipe: paper
training_pitch: tracked  # The SVMs meet the tracker's mistakes in training, and learn to allow for them.
development_share: 0.125
mixing:  # Many pairs and varied voices, since the model must serve other corpora.
  count: 560
  pairs: null
  augment: 0.5
svm:
  solver: compact
  vectors: 224  # The model stays near 5 MB.
  C: [2.0, 16.0]
  gamma: [0.001, 0.003]
  search_units: 20000
  smoothing: 10
  threshold: joint
