# @package _global_
# The 2003 paper's system, with its templates and decay histograms fitted to your corpus:
#   cochsep train experiment=train_paper_stops corpus=TIMIT/TRAIN noise=noises output=runs/2003
task: stops
recipe: paper
