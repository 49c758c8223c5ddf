# @package _global_
# The 2012 paper's test of one model with each source of pitch, as a sweep. The model must have
# been trained with tandem.train=true:
#   cochsep evaluate experiment=evaluate_paper_trackers model=runs/2012 corpus=TIMIT/TEST output=trackers
task: unvoiced
mixing:
  count: 60
  pairs: 6
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      pitch: correlogram,hmm_tandem,tandem,reference
