# launcher=slurm: one job array, with a GPU for each job. Change a key with launcher.KEY=VALUE.
defaults:
  - submitit_slurm

name: cochsep
submitit_folder: ${slurm_logs:${hydra.sweep.dir}}
gres: gpu:1
cpus_per_task: 4
mem_gb: 16
timeout_min: 240
stderr_to_stdout: true
setup:
  - export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK  # Some versions of srun do not inherit it.
  - test -n "$OMP_NUM_THREADS" || export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
# A job that is pre-empted, or out of time, goes back into the queue and resumes its work.
max_num_timeout: 10
additional_parameters:
  requeue: true
