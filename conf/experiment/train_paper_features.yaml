# @package _global_
# The 2012 paper's six feature sets, as a sweep:
#   cochsep train experiment=train_paper_features corpus=TIMIT/TRAIN output=runs/features
#   cochsep report input=runs/features
task: unvoiced
recipe: paper
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      features: pitch,gfcc,ams,pitch_ams,paper,all
