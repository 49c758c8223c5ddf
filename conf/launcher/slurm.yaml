# launcher=slurm: one job array, with a GPU for each job. Change a key with launcher.KEY=VALUE.
defaults:
  - submitit_slurm

name: cochsep
gres: gpu:1
cpus_per_task: 4
mem_gb: 16
timeout_min: 240
stderr_to_stdout: true
# A job that is pre-empted, or out of time, goes back into the queue and resumes its work.
max_num_timeout: 10
additional_parameters:
  requeue: true
