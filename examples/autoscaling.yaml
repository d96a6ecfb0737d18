# A small static base, a pool that grows with demand, and an Arm pool that
# stays empty until a pod tolerates its taint.
version: 1
name: elastic
os: microos
control_planes:
  - {name: cp, type: cx23, location: fsn1, count: 3}
workers:
  - name: base
    type: cx33
    location: fsn1
    count: 2
    fallback: [{type: cpx32}, {location: nbg1}] # tried in order when sold out
  - name: burst
    type: cx33
    location: fsn1
    autoscale: {min: 0, max: 20}
  - name: batch
    type: cax31
    location: fsn1
    autoscale: {min: 0, max: 10}
    labels: {workload: batch}
    taints: ["workload=batch:NoSchedule"]
autoscaler:
  extra_args: [scale-down-unneeded-time=5m]
