# @package _global_
# The 2003 paper's test: each utterance at four SNRs, in your noises and three synthetic ones:
#   cochsep evaluate experiment=evaluate_paper_stops model=runs/2003 corpus=TIMIT/TEST noise=noises output=scores
task: stops
mixing:
  snr_db: [30, 20, 10, 0]
  synthetic_noise: true
