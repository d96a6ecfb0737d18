# Save as .github/workflows/cluster.yml, beside a cluster.yaml. It plans each
# pull request and applies the main branch.
#
# Variable: HKCTL_ARCHIVE_URL, where you keep the linux_amd64 archive from `make dist`.
# Secrets:  HCLOUD_TOKEN, and HKCTL_CREDENTIAL from `hkctl access grant`.
name: cluster
on:
  pull_request:
  push:
    branches: [main]
concurrency: cluster
permissions:
  contents: read
jobs:
  cluster:
    runs-on: ubuntu-latest
    env:
      HCLOUD_TOKEN: ${{ secrets.HCLOUD_TOKEN }}
      HKCTL_CREDENTIAL: ${{ secrets.HKCTL_CREDENTIAL }}
    steps:
      - uses: actions/checkout@v4
      - name: Install hkctl
        env:
          ARCHIVE: ${{ vars.HKCTL_ARCHIVE_URL }}
        run: |
          mkdir "$RUNNER_TEMP/hkctl"
          curl -fsSL "$ARCHIVE" | tar -xz -C "$RUNNER_TEMP/hkctl"
          dirname "$(find "$RUNNER_TEMP/hkctl" -path '*/bin/hkctl')" >> "$GITHUB_PATH"
      - run: hkctl validate
      - if: github.event_name == 'pull_request'
        run: hkctl plan
      # Without --allow-delete, a change that would delete a server or a volume is refused.
      - if: github.event_name == 'push'
        run: hkctl apply --yes
