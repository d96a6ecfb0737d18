# Save as .github/workflows/cluster.yml, beside a cluster.yaml. It comments on each
# pull request with its plan, and applies the main branch. See docs/plans.md.
#
# Variable:          HKCTL_ARCHIVE_URL, where you keep the linux_amd64 archive from `make dist`.
# Repository secret: HKCTL_VIEWER, from `hkctl access grant ci-plan`.
# Secrets of the environment "cluster", which only the main branch may use:
#   HKCTL_ADMIN, from `hkctl access grant ci-apply --role admin`; HCLOUD_TOKEN;
#   and each variable that cluster.yaml refers to.
name: cluster
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
env:
  ARCHIVE: ${{ vars.HKCTL_ARCHIVE_URL }}
jobs:
  plan:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
      - name: Install hkctl
        run: |
          mkdir "$RUNNER_TEMP/hkctl"
          curl -fsSL "$ARCHIVE" | tar -xz -C "$RUNNER_TEMP/hkctl"
          dirname "$(find "$RUNNER_TEMP/hkctl" -path '*/bin/hkctl')" >> "$GITHUB_PATH"
      # It needs no Hetzner token, and none of the file's secrets.
      - id: plan
        env:
          HKCTL_CREDENTIAL: ${{ secrets.HKCTL_VIEWER }}
        run: hkctl plan -o markdown > "$RUNNER_TEMP/plan.md"
      # A plan that fails says why in the same file.
      - if: ${{ !cancelled() && steps.plan.outcome != 'skipped' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: gh pr comment "$NUMBER" --body-file "$RUNNER_TEMP/plan.md"

  apply:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    environment: cluster
    concurrency: cluster
    steps:
      - uses: actions/checkout@v4
      - name: Install hkctl
        run: |
          mkdir "$RUNNER_TEMP/hkctl"
          curl -fsSL "$ARCHIVE" | tar -xz -C "$RUNNER_TEMP/hkctl"
          dirname "$(find "$RUNNER_TEMP/hkctl" -path '*/bin/hkctl')" >> "$GITHUB_PATH"
      # Without --allow-delete, a plan with a loss is refused.
      - env:
          HKCTL_CREDENTIAL: ${{ secrets.HKCTL_ADMIN }}
          HCLOUD_TOKEN: ${{ secrets.HCLOUD_TOKEN }}
        run: |
          hkctl plan --out "$RUNNER_TEMP/cluster.plan"
          hkctl apply --plan "$RUNNER_TEMP/cluster.plan"
