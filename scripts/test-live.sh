#!/bin/sh
# Runs the whole life of a cluster, always destroys it, and writes a report with timings.
# Inside `hk-lab run` it uses the lab, which has its snapshots already, and does not ask.
#
# REPORT names the report (default live-report.md). LIVE_OS, LIVE_TYPE and LIVE_LOCATION change the servers.
set -eu

report=${REPORT:-$PWD/live-report.md}
os=${LIVE_OS:-microos} type=${LIVE_TYPE:-cx23} location=${LIVE_LOCATION:-fsn1}
name=live-$(date +%H%M%S)
scratch=$(mktemp -d)
file=$scratch/cluster.yaml log=$scratch/step.log

build=
case ${HKLAB_MACHINES:-}$os in microos | leapmicro) build=1 ;; esac

if [ -z "${HKLAB_MACHINES:-}" ]; then
	PATH=$(cd "$(dirname "$0")/.." && pwd)/bin:$PATH
	cat >&2 <<TEXT
This uses your Hetzner token, which should be for an empty project, and it costs money:
about an hour each of up to 7 servers of type $type with their IPv4 addresses${build:+, and a builder}.
It destroys the cluster at the end, even after a failure.${build:+ The snapshot stays, and bills by size
until you run: hkctl image prune --keep 0}
TEXT
	if ! [ -t 0 ]; then
		echo "There is no terminal on which to ask, so nothing was done." >&2
		exit 2
	fi
	printf 'Go ahead? [y/N] ' >&2
	read -r answer
	[ "$answer" = y ] || [ "$answer" = yes ] || exit 2
fi

# describe K3S WORKERS
describe() {
	cat >"$file" <<YAML
version: 1
name: $name
os: $os
k3s: {version: $1}
control_planes:
  - {name: cp, type: $type, location: $location, count: 3}
workers:
  - {name: general, type: $type, location: $location, count: $2}
YAML
}

# step TITLE COMMAND... shows the command's output, and adds its time and result to the report.
step() {
	title=$1 started=$(date +%s)
	shift
	printf '\n== %s\n' "$title" >&2
	echo 130 >"$scratch/status"
	{
		status=0
		"$@" 2>&1 || status=$?
		echo "$status" >"$scratch/status"
	} | tee "$log"
	read -r status <"$scratch/status"
	echo "| $title | $(($(date +%s) - started)) | $status |" >>"$report"
	if [ "$status" != 0 ]; then
		{ printf '\n## %s\n\n' "$title" && tail -n 40 "$log" | sed 's/^/    /'; } >>"$scratch/failures"
	fi
	return "$status"
}

finish() {
	result=$?
	trap - EXIT INT TERM
	set +e
	[ "$result" = 0 ] || step doctor hkctl -f "$file" doctor
	if ! step destroy hkctl -f "$file" destroy --yes --volumes; then
		result=1
		echo "The cluster may still bill. Run: hkctl destroy --name $name --volumes" >&2
	fi
	cat "$scratch/failures" >>"$report" 2>/dev/null
	rm -rf "$scratch"
	echo "The report is in $report" >&2
	exit "$result"
}

restore() {
	backup=$(hkctl -f "$file" backup create -o json | sed -n 's/.*"name": *"\([^"]*\)".*/\1/p' | head -n 1)
	[ -n "$backup" ] && hkctl -f "$file" restore "$backup" --yes
}

printf '# Live check\n\n%s, %s on %s in %s, %s\n\n| Step | Seconds | Exit status |\n|---|---|---|\n' \
	"$(hkctl version)" "$os" "$type" "$location" "${HKLAB_MACHINES:+in the lab, }$(date -u +%F)" >"$report"
describe v1.33 1
trap finish EXIT
trap 'exit 130' INT TERM

if [ -n "$build" ]; then
	arch=x86
	case $type in cax*) arch=arm ;; esac
	step 'build the image' hkctl image build --yes --os "$os" --arch "$arch"
fi
step 'apply 3 + 1' hkctl -f "$file" apply --yes
describe v1.33 3
step 'scale to 3 + 3' hkctl -f "$file" apply --yes
describe v1.34 3
step 'upgrade from v1.33 to v1.34' hkctl -f "$file" apply --yes
step 'replace a control plane' hkctl -f "$file" node replace "$name-cp-1" --yes
step 'back up and restore' restore
step 'be ready again' hkctl -f "$file" apply --yes
step 'have no error finding' hkctl -f "$file" doctor
