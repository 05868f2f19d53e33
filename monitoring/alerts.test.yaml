# For `promtool test rules`. Each case lists all the alerts that fire.
rule_files: [alerts.yaml]
tests:
  - name: A failover, a short problem and a standby are no news
    input_series:
      - {series: 'up{job="condor-mesos",instance="a"}', values: 1x9 0x2 1x30}
      - {series: 'up{job="condor-mesos",instance="b"}', values: 1x45}
      - {series: 'up{job="other",instance="c"}', values: 0x45}
      - {series: 'condor_mesos_leader{job="condor-mesos",instance="a"}', values: 1x9 stale _ _ 0x30}
      - {series: 'condor_mesos_leader{job="condor-mesos",instance="b"}', values: 0x10 1x34}
      - {series: 'condor_mesos_last_pass_timestamp_seconds{job="condor-mesos",instance="b"}', values: _x11 660+60x34}
      - {series: 'condor_mesos_problems{job="condor-mesos",instance="b",code="stale"}', values: _x11 1 1 stale}
      - {series: 'condor_mesos_waiting_jobs{job="condor-mesos",instance="b",code="booting"}', values: 9x90}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 45m, exp_samples: []}
      - {expr: 'ALERTS{alertname="CondorMesosJobsCannotRun"}', eval_time: 90m, exp_samples: []}

  - name: One cluster has only a standby, and another does not answer
    input_series:
      - {series: 'up{job="condor-mesos",instance="a"}', values: 1x20}
      - {series: 'condor_mesos_leader{job="condor-mesos",instance="a"}', values: 0x20}
      - {series: 'condor_mesos_healthy{job="condor-mesos",instance="a"}', values: 0x20}
      - {series: 'up{job="condor-mesos-2",instance="b"}', values: 0x20}
    promql_expr_test:
      - expr: &firing count by (alertname, job, code) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="CondorMesosNoLeader",job="condor-mesos"}', value: 1}
          - {labels: '{alertname="CondorMesosNoLeader",job="condor-mesos-2"}', value: 1}
          - {labels: '{alertname="CondorMesosSchedulerDown",job="condor-mesos"}', value: 1}
          - {labels: '{alertname="CondorMesosSchedulerDown",job="condor-mesos-2"}', value: 1}

  - name: A stuck leader
    input_series:
      - {series: 'condor_mesos_last_pass_timestamp_seconds{job="condor-mesos",instance="a"}', values: 60x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="CondorMesosLeaderStuck",job="condor-mesos"}', value: 1}

  - name: What stops scaling is told first, and the rest in time
    input_series:
      - {series: 'condor_mesos_problems{job="condor-mesos",instance="a",code="cloud"}', values: 1x400}
      - {series: 'condor_mesos_problems{job="condor-mesos",instance="a",code="backoff"}', values: 2x400}
      - {series: 'condor_mesos_waiting_jobs{job="condor-mesos",instance="a",code="no_match"}', values: 6x400}
      - {series: 'condor_mesos_scale_down_paused{job="condor-mesos",instance="a"}', values: 1x400}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="CondorMesosCannotScale",job="condor-mesos",code="cloud"}', value: 1}
      - expr: *firing
        eval_time: 6h1m
        exp_samples:
          - {labels: '{alertname="CondorMesosCannotScale",job="condor-mesos",code="cloud"}', value: 1}
          - {labels: '{alertname="CondorMesosProblem",job="condor-mesos",code="backoff"}', value: 1}
          - {labels: '{alertname="CondorMesosJobsCannotRun",job="condor-mesos",code="no_match"}', value: 1}
          - {labels: '{alertname="CondorMesosLeftPaused",job="condor-mesos"}', value: 1}

  - name: Volumes that fill fast, stand at two thirds, are low, and are full
    input_series:
      - {series: 'condor_mesos_volume_free_bytes{job="fast",instance="a"}', values: 400-3x60}
      - {series: 'condor_mesos_volume_used_bytes{job="fast",instance="a"}', values: 600+3x60}
      - {series: 'condor_mesos_volume_free_bytes{job="steady",instance="a"}', values: 330x60}
      - {series: 'condor_mesos_volume_used_bytes{job="steady",instance="a"}', values: 670x60}
      - {series: 'condor_mesos_problems{job="low",instance="a",code="volume_low"}', values: 1x60}
      - {series: 'condor_mesos_problems{job="full",instance="a",code="volume_full"}', values: 1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="CondorMesosVolumeFilling",job="fast"}', value: 1}
          - {labels: '{alertname="CondorMesosVolumeFilling",job="low"}', value: 1}
          - {labels: '{alertname="CondorMesosVolumeFull",job="full"}', value: 1}
