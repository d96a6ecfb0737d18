# Alert rules for one cluster's controllers, scraped as the job hkctl-metrics.
# They drop the instance, so that a failover neither ends an alert nor starts it again.
groups:
  - name: hkctl
    rules:
      - alert: HkctlNoActiveController
        expr: absent(hkctl_controller_active == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No controller is active, or none can be scraped."
          description: "Run `hkctl doctor`."
      - alert: HkctlControllerDown
        expr: up{job="hkctl-metrics"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The controller at {{ $labels.instance }} cannot be scraped."
          description: "Run `hkctl status`."
      - alert: HkctlError
        expr: max without (instance, severity) (hkctl_findings{severity="error"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The cluster has the error {{ $labels.code }}."
          description: "`hkctl doctor` gives the cause and the fix."
      - alert: HkctlWarning
        expr: max without (instance, severity) (hkctl_findings{severity="warning"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The cluster has the warning {{ $labels.code }}."
          description: "`hkctl doctor` gives the cause and the fix."
      - alert: HkctlRolloutStopped
        expr: max without (instance) (hkctl_rollout_halted) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A failure has stopped the rollout."
          description: "Run `hkctl rollout status`."
      # Two backups of the default schedule, and some slack. Raise it for a slower one.
      - alert: HkctlBackupOld
        expr: min without (instance) (hkctl_last_verified_backup_age_seconds) > 26 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The last verified backup is {{ $value | humanizeDuration }} old."
          description: "Run `hkctl backup create`."
      - alert: HkctlBackupMissing
        expr: max without (instance) (hkctl_controller_active == 1 unless hkctl_last_verified_backup_age_seconds)
        for: 13h
        labels: {severity: warning}
        annotations:
          summary: "The cluster has no verified backup."
          description: "Run `hkctl backup create`."
      # hkctl renews those of k3s with 14 days left at the latest.
      - alert: HkctlCertificateExpiring
        expr: min without (instance) (hkctl_nearest_expiry_timestamp_seconds{kind!="credential"}) - time() < 10 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "A certificate of the kind {{ $labels.kind }} expires within 10 days."
          description: "For k3s, see why `hkctl rollout status` restarts no node. For ca, run `hkctl rotate ca`."
      - alert: HkctlCredentialExpiring
        expr: min without (instance) (hkctl_nearest_expiry_timestamp_seconds{kind="credential"}) - time() < 7 * 86400
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "A credential expires within 7 days."
          description: "`hkctl access list` names it."
