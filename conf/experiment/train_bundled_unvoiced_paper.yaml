# @package _global_
# The bundled model of the 2012 paper's system, from LibriSpeech:
#   cochsep train experiment=train_bundled_unvoiced_paper corpus=speech/train output=runs/unvoiced-paper
# Its tracker is then fitted further. `more` holds the first four recordings of each LibriSpeech
# speaker of speech/large, and the first of each of its first 200 Common Voice speakers. `short`
# holds each dev-clean speaker's first recording of 2.5 to 4.5 s.
#   python experiments/unvoiced_refit_tracker.py runs/unvoiced-paper speech/train more short runs/final
# Bundle model.json and the weights of runs/final/unvoiced-paper, and model.json alone of
# runs/final/talkers-paper.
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
