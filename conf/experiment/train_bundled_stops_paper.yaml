# @package _global_
# The bundled model of the 2003 paper. Like the paper's, it learns from about a hundred utterances:
# `first` holds the first recording of each of the 134 speakers of speech/train, in their folders.
#   python experiments/label_stops.py first labels
#   cochsep train experiment=train_bundled_stops_paper corpus=first labels=labels \
#       noise=noise/train output=runs/stops-paper
# Its model.json and bayes.safetensors are cochsep/pretrained/stops-paper.
task: stops
recipe: paper
onsets:  # The longer region, a departure from the paper that keeps far more of each release.
  region: long
  coincidence_ms: 10.0
