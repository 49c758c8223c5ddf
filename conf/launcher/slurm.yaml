# launcher=slurm: one job array, with a GPU for each task. Change a key with launcher.KEY=VALUE.
name: cochsep
# Filled in at the start: .submitit in the output.
submitit_folder: ???
# Filled in at the start: for each task a GPU, 8 cores and 16 GB. With device=cpu, 4 cores and 16 GB.
gres: ???
cpus_per_task: ???
mem_gb: ???
timeout_min: 240
stderr_to_stdout: true
setup:
  - export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK  # Some versions of srun do not inherit it.
  - test -n "$OMP_NUM_THREADS" || export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
# A job that is pre-empted, or out of time, goes back into the queue and resumes its work.
max_num_timeout: 10
# Seconds of warning before the time limit. A job reacts only between SVM fits, which can take 3 minutes.
# Filled in at the start: 600, or a quarter of a shorter timeout_min, but at least 120.
signal_delay_s: ???
additional_parameters:
  requeue: true
