#!/bin/sh
# Has cloud-init-stages.py run cloud-init with these arguments, and ends as that did.
echo "$@" >/run/hk-lab-cloud-init/request
read -r status </run/hk-lab-cloud-init/result
exit "$status"
