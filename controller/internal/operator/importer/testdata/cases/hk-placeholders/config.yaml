hetzner_token: <your token>
cluster_name: $CLUSTER_NAME
k3s_version: v1.34.3+k3s1
masters_pool:
  instance_type: <server type>
  instance_count: ${MASTERS}
