# @package _global_
# The bundled model of recipe=accurate. Only its SVMs are its own. They learn from speakers whom no
# network beneath them has heard: `other` holds the first 12 recordings of each such speaker of
# LibriSpeech's dev-other and test-other, 56 in all.
#   cochsep train experiment=train_bundled_unvoiced_accurate corpus=other output=runs/accurate
# Its model.json and svm.safetensors are cochsep/pretrained/unvoiced-accurate.
task: unvoiced
recipe: accurate
