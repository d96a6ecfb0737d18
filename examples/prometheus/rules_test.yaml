# Run with: promtool test rules rules_test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a failover is quiet, and a lost quorum is not
    interval: 1m
    input_series:
      - {series: 'hkctl_controller_active{instance="a"}', values: 1x5 0x30}
      - {series: 'hkctl_controller_active{instance="b"}', values: 0x6 1x5 0x23}
      - {series: 'up{job="hkctl-metrics", instance="c"}', values: 1x5 0x30}
    alert_rule_test:
      - {alertname: HkctlNoActiveController, eval_time: 12m, exp_alerts: []}
      - alertname: HkctlNoActiveController
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No controller is active, or none can be scraped."
              description: "Run `hkctl doctor`."
      - {alertname: HkctlControllerDown, eval_time: 15m, exp_alerts: []}
      - alertname: HkctlControllerDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: hkctl-metrics, instance: c, severity: warning}
            exp_annotations:
              summary: "The controller at c cannot be scraped."
              description: "Run `hkctl status`."
  - name: findings outlast a failover
    interval: 1m
    input_series:
      - {series: 'hkctl_findings{instance="a", code="node-server-off", severity="error"}', values: 1x4 stale}
      - {series: 'hkctl_findings{instance="b", code="node-server-off", severity="error"}', values: _x5 1x4 stale}
      - {series: 'hkctl_findings{instance="b", code="backup-overdue", severity="warning"}', values: 1x40}
      - {series: 'hkctl_rollout_halted{instance="b"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: HkctlError, eval_time: 1m, exp_alerts: []}
      - alertname: HkctlError
        eval_time: 5m
        exp_alerts:
          - exp_labels: {code: node-server-off, severity: critical}
            exp_annotations:
              summary: "The cluster has the error node-server-off."
              description: "`hkctl doctor` gives the cause and the fix."
      - {alertname: HkctlError, eval_time: 11m, exp_alerts: []}
      - {alertname: HkctlWarning, eval_time: 20m, exp_alerts: []}
      - alertname: HkctlWarning
        eval_time: 31m
        exp_alerts:
          - exp_labels: {code: backup-overdue, severity: warning}
            exp_annotations:
              summary: "The cluster has the warning backup-overdue."
              description: "`hkctl doctor` gives the cause and the fix."
      - {alertname: HkctlRolloutStopped, eval_time: 10m, exp_alerts: []}
      - alertname: HkctlRolloutStopped
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A failure has stopped the rollout."
              description: "Run `hkctl rollout status`."
  - name: a backup ages
    interval: 5m
    input_series:
      - {series: 'hkctl_controller_active{instance="a"}', values: 1x330}
      - {series: 'hkctl_last_verified_backup_age_seconds{instance="a"}', values: 0+300x330}
    alert_rule_test:
      - {alertname: HkctlBackupOld, eval_time: 25h, exp_alerts: []}
      - alertname: HkctlBackupOld
        eval_time: 27h
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The last verified backup is 1d 3h 0m 0s old."
              description: "Run `hkctl backup create`."
      - {alertname: HkctlBackupMissing, eval_time: 27h, exp_alerts: []}
  - name: there is no backup
    interval: 5m
    input_series:
      - {series: 'hkctl_controller_active{instance="a"}', values: 1x170}
      - {series: 'hkctl_controller_active{instance="b"}', values: 0x170}
    alert_rule_test:
      - {alertname: HkctlBackupMissing, eval_time: 12h, exp_alerts: []}
      - alertname: HkctlBackupMissing
        eval_time: 14h
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The cluster has no verified backup."
              description: "Run `hkctl backup create`."
  - name: an hour before each limit
    interval: 1m
    input_series:
      - {series: 'hkctl_nearest_expiry_timestamp_seconds{instance="a", kind="k3s"}', values: 867600x90}
      - {series: 'hkctl_nearest_expiry_timestamp_seconds{instance="a", kind="ca"}', values: 315360000x90}
      - {series: 'hkctl_nearest_expiry_timestamp_seconds{instance="a", kind="credential"}', values: 608400x90}
    alert_rule_test:
      - {alertname: HkctlCertificateExpiring, eval_time: 50m, exp_alerts: []}
      - alertname: HkctlCertificateExpiring
        eval_time: 80m
        exp_alerts:
          - exp_labels: {kind: k3s, severity: critical}
            exp_annotations:
              summary: "A certificate of the kind k3s expires within 10 days."
              description: "For k3s, see why `hkctl rollout status` restarts no node. For ca, run `hkctl rotate ca`."
      - {alertname: HkctlCredentialExpiring, eval_time: 50m, exp_alerts: []}
      - alertname: HkctlCredentialExpiring
        eval_time: 80m
        exp_alerts:
          - exp_labels: {kind: credential, severity: info}
            exp_annotations:
              summary: "A credential expires within 7 days."
              description: "`hkctl access list` names it."
