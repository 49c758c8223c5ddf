# sweeper=optuna: search ranges such as 'svm.C=interval(0.1,10)'. Change a key with sweeper.KEY=VALUE.
# Filled in at the start, from the task's score.
direction: ???
max_failure_rate: 1.0
# With a seed, a second run proposes the same trials, and so finds them finished.
sampler:
  seed: 0
