# @package _global_
# The bundled model of the 2003 paper, from LibriSpeech with the labels of experiments/label_stops.py:
#   python experiments/label_stops.py speech/train labels
#   cochsep train experiment=train_bundled_stops_paper corpus=speech/train labels=labels \
#       noise=noise/train output=runs/stops-paper
# Its model.json and bayes.safetensors are cochsep/pretrained/stops-paper.
task: stops
recipe: paper
