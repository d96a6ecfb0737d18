#!/bin/sh
# Unpacks the scenario's disk and runs it. The output goes through cat, since confined tools may
# not write to the port themselves.
{
	mkdir /root/scenario && cd /root/scenario && tar -xf /dev/vda && sh -eu scenario.sh
	echo "scenario ended with status $?"
} 2>&1 | cat >/dev/virtio-ports/results
