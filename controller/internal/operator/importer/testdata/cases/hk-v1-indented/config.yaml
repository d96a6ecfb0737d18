    hetzner_token: $HCLOUD_TOKEN
    cluster_name: first
    k3s_version: v1.33.4+k3s1
    ssh_allowed_networks: [0.0.0.0/0]
    api_allowed_networks: [203.0.113.7/32]
    private_network_subnet: 10.1.0.0/16
    enable_encryption: true
    image: ubuntu-22.04
    additional_packages: [open-iscsi]
    masters_pool: {instance_type: cx23, instance_count: 1, location: hel1}
    worker_node_pools:
      - {name: static, instance_type: cx33, instance_count: 2, location: hel1}
      - name: Auto
        instance_type: cx43
        instance_count: 7
        location: hel1
        autoscaling: {enabled: true, min_instances: 0, max_instances: 3}
        labels: [{key: size, value: 1.10}]
        taints: [{key: a, value: "b:NoExecute"}, {key: c, value: d, effect: PreferNoSchedule}, {key: e, value: f}]
