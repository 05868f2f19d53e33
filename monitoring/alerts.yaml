# Prometheus alert rules. They expect one scrape job for each cluster, with a name that begins with condor-mesos.
groups:
  - name: condor-mesos
    rules:
      - alert: CondorMesosNoLeader
        expr: count by (job) (up{job=~"condor-mesos.*"}) unless max by (job) (condor_mesos_leader) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No scheduler of {{ $labels.job }} leads.
          description: Jobs run on, but no worker starts or ends. Check the masters and ZooKeeper.

      - alert: CondorMesosLeaderStuck
        expr: time() - condor_mesos_last_pass_timestamp_seconds > 120
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The leader {{ $labels.instance }} has stopped deciding.
          description: Read its log, or restart it. A restart ends no job.

      - alert: CondorMesosSchedulerDown
        expr: up{job=~"condor-mesos.*"} == 0 or condor_mesos_healthy == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The scheduler {{ $labels.instance }} could not lead.
          description: It does not answer, or its /health says why not.

      - alert: CondorMesosCannotScale
        expr: max by (job, code) (condor_mesos_problems{code=~"stale|mesos|agents|negotiator|cloud"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A service that {{ $labels.job }} needs is failing ({{ $labels.code }}).
          description: The dashboard and `condor-mesos status` have the error.

      - alert: CondorMesosProblem
        expr: max by (job, code) (condor_mesos_problems{code!~"stale|mesos|agents|negotiator|cloud|volume_low|volume_full"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The pool {{ $labels.job }} has a lasting problem ({{ $labels.code }}).
          description: The dashboard and `condor-mesos status` say what to do.

      - alert: CondorMesosVolumeFilling
        expr: >-
          max by (job) (condor_mesos_problems{code="volume_low"}) > 0
          or max by (job) (predict_linear(condor_mesos_volume_free_bytes[1h], 4 * 3600) < 0
          and condor_mesos_volume_free_bytes < condor_mesos_volume_used_bytes)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The data volume of {{ $labels.job }} is nearly full, or will be within four hours.
          description: Have files deleted, or raise data_volume_size. `condor-mesos user list` shows who uses what.

      - alert: CondorMesosVolumeFull
        expr: max by (job) (condor_mesos_problems{code="volume_full"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Users of {{ $labels.job }} cannot write to the data volume.
          description: Have files deleted, or raise data_volume_size. `condor-mesos status` says who is stopped.

      - alert: CondorMesosJobsCannotRun
        expr: max by (job, code) (condor_mesos_waiting_jobs{code=~"no_match|unclaimed"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Jobs in {{ $labels.job }} will not start by waiting ({{ $labels.code }}).
          description: Run `condor-mesos why`, and tell their owners.

      - alert: CondorMesosLeftPaused
        expr: max by (job) (condor_mesos_scale_down_paused) == 1
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: Scaling of {{ $labels.job }} has been paused for hours.
          description: Idle VMs stay and are paid for until `condor-mesos resume`.
