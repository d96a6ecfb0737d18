"""Runs each stage of cloud-init in a fork of one process, when the stage's own unit asks.

Importing cloud-init is most of the work of a boot, so it is done once and not for each stage.
"""
import gc
import os
import sys

gc.disable()
from cloudinit import distros, sources
from cloudinit.cmd import main
from cloudinit.distros import debian

REQUEST, RESULT = "/run/hk-lab-cloud-init/request", "/run/hk-lab-cloud-init/result"


def stage(*args):
    pid = os.fork()
    if pid == 0:
        sys.argv = ["/usr/bin/cloud-init", *args]
        status = main.main(list(sys.argv))
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1 if status else 0)
    return 1 if os.waitpid(pid, 0)[1] else 0


for _ in ("init", "config", "final"):
    with open(REQUEST) as request:
        args = request.read().split()
    status = stage(*args)
    with open(RESULT, "w") as result:
        print(status, file=result)
os._exit(0)
