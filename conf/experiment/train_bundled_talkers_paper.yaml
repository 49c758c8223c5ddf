# @package _global_
# The bundled clustering of talkers, on the bundled model of the 2012 system. It learns nothing, so
# the corpus only gives its development scores:
#   cochsep train experiment=train_bundled_talkers_paper corpus=speech/extra unvoiced=runs/unvoiced-paper output=runs/talkers-paper
# Bundle model.json alone: it finds the weights of its base in the package.
task: talkers
recipe: paper
mixing:
  count: 12
