#!/usr/bin/python3 -IS
"""Stands before mount and umount, and logs what the agent's calls hide, for the lab's watch for losses."""
import os
import sys

program, folder = os.path.basename(sys.argv[0]), sys.argv[-1]
command = ["/usr/bin/" + program] + sys.argv[1:]
with open("/proc/self/cgroup") as cgroups:
    if "hk-agent.service" not in cgroups.read():
        os.execv(command[0], command)

import json  # Only now, since the kubelet mounts often.
import subprocess


def files():
    found = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return [name for name in found if os.path.isfile(name)]


def device():
    if os.path.ismount(folder) and os.path.isdir("/dev/disk/by-id"):
        for link in os.scandir("/dev/disk/by-id"):
            if link.stat().st_rdev == os.stat(folder).st_dev:
                return link.path
    return ""


entry = {"program": program, "dir": folder, "device": device(), "before": files()}
status = subprocess.call(command)
if status == 0:
    with open("/var/log/hk-lab-mounts.log", "a") as log:
        print(json.dumps({**entry, "after": files()}), file=log)
sys.exit(status)
