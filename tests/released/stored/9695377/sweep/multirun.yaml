hydra:
  run:
    dir: .
  sweep:
    dir: ${output}
    subdir: .
  launcher:
    _target_: hydra._internal.core_plugins.basic_launcher.BasicLauncher
  sweeper:
    _target_: hydra._internal.core_plugins.basic_sweeper.BasicSweeper
    max_batch_size: null
    params: null
  help:
    app_name: ${hydra.job.name}
    header: '${hydra.help.app_name} is powered by Hydra.

      '
    footer: 'Powered by Hydra (https://hydra.cc)

      Use --hydra-help to view Hydra specific help

      '
    template: 'usage: cochsep ${hydra.job.name} [-m] key=value ...


      Keys and their defaults (??? is required):


      $CONFIG

      Groups, as in GROUP=OPTION:


      $APP_CONFIG_GROUPS

      --hydra-help lists Hydra''s flags, such as -m, --cfg and --config-dir.

      '
  hydra_help:
    template: 'Hydra (${hydra.runtime.version})

      See https://hydra.cc for more info.


      == Flags ==

      $FLAGS_HELP


      == Configuration groups ==

      Compose your configuration from those groups (For example, append hydra/job_logging=disabled
      to command line)


      $HYDRA_CONFIG_GROUPS


      Use ''--cfg hydra'' to Show the Hydra config.

      '
    hydra_help: ???
  hydra_logging:
    version: 1
    formatters:
      simple:
        format: '[%(asctime)s][HYDRA] %(message)s'
    handlers:
      console:
        class: logging.StreamHandler
        formatter: simple
        stream: ext://sys.stdout
    root:
      level: WARNING
      handlers:
      - console
    loggers:
      logging_example:
        level: DEBUG
      hydra:
        level: INFO
      hydra_plugins:
        level: INFO
    disable_existing_loggers: false
  job_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  env: {}
  mode: MULTIRUN
  searchpath: []
  callbacks: {}
  output_subdir: null
  overrides:
    hydra:
    - hydra.mode=MULTIRUN
    task:
    - corpus="speech"
    - recipe=paper
    - features=pitch
    - bank.channels=3
    - pitch.one_pitch_bonus=-20,0
    - mixing.count=4
    - svm.C=1
    - svm.gamma=0.01
    - svm.vectors=12
    - development_share=0.3
    - output="sweep"
    - cache="cache"
    - device=cpu
  job:
    name: train
    chdir: false
    override_dirname: bank.channels=3,cache="cache",corpus="speech",development_share=0.3,device=cpu,features=pitch,mixing.count=4,output="sweep",pitch.one_pitch_bonus=-20,0,recipe=paper,svm.C=1,svm.gamma=0.01,svm.vectors=12
    id: ???
    num: ???
    config_name: train
    env_set: {}
    env_copy: []
    config:
      override_dirname:
        kv_sep: '='
        item_sep: ','
        exclude_keys: []
  runtime:
    version: 1.3.8
    version_base: '1.3'
    cwd: @HERE@
    config_sources:
    - path: hydra.conf
      schema: pkg
      provider: hydra
    - path: /installed/conf/unvoiced
      schema: file
      provider: cochsep
    - path: /installed/conf
      schema: file
      provider: cochsep
    - path: ''
      schema: structured
      provider: schema
    output_dir: ???
    choices:
      experiment: null
      svm: null
      recipe: paper
      pitch: fitted
      features: pitch
      hydra/env: default
      hydra/callbacks: null
      hydra/job_logging: none
      hydra/hydra_logging: default
      hydra/hydra_help: default
      hydra/help: default
      hydra/sweeper: basic
      hydra/launcher: basic
      hydra/output: default
  verbose: false
output: sweep
overwrite: false
device: cpu
cache: cache
corpus: speech
speaker_level: null
mixtures: null
noise: null
rooms: null
more_speech: null
more_noise: null
more_rooms: null
start: null
shards: 1
shard: null
task: unvoiced
recipe: paper
seed: 0
bank:
  channels: 3
  low_hz: 50.0
  high_hz: 8000.0
pitch:
  salience: fitted
  refine: false
  sharpness: 5.0
  one_pitch_bonus: 0.0
  transitions:
  - - 0.9
    - 0.1
    - 0.0
  - - 0.01
    - 0.97
    - 0.02
  - - 0.0
    - 0.03
    - 0.97
  step_mean: 0.4
  step_scale: 2.4
  max_step: 20
  jump: 0.0
  candidates: 6
network:
  train: false
  pitch_width: 16
  band_width: 32
  frame_width: 96
  steps: 12000
  batch_size: 6
  uses: 3
  learning_rate: 0.007
  bfloat16: false
  variants: 12
  minutes: 60
  held_out_share: 0.17
features:
  names:
  - pitch
  custom: {}
svm:
  solver: auto
  C: 1
  gamma: 0.01
  folds: 5
  vectors: 12
  max_units: null
  search_units: null
  threshold: accuracy
  smoothing: 0
mixing:
  count: 4
  pairs: 50
  snr_db: 0.0
  augment: 0.0
  noise_snr_db: 10.0
tandem:
  coherence: 0.985
  min_channels: 6
  passes: 50
  train: false
  mixtures: 100
  steps: 1500
  compete: true
  segments: true
training_pitch: reference
development_share: 0.3
mask_levels: 2
scenes:
  reverberant_share: 0.18
  narrow_share: 0.15
  clean_share: 0.65
  silent_share: 0.005
  solo_share: 0.05
  turns_share: 0.05
  level_spread_db: 2.5
  lowest_snr_db: 5.0
  highest_snr_db: 42.0
