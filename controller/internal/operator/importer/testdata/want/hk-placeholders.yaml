# config.yaml:2 import-unresolved: cluster_name is needed, but $CLUSTER_NAME was never filled in. Pass --var CLUSTER_NAME=VALUE, or write the value in its place.
# config.yaml:6 import-unresolved: masters_pool.instance_count is needed, but ${MASTERS} was never filled in. Pass --var MASTERS=VALUE, or write the value in its place.
# config.yaml:5 import-unresolved: masters_pool.instance_type is needed, but "<server type>" was never filled in. Write the value in its place.
