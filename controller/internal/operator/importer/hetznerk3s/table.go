package hetznerk3s

import "github.com/hkctl/hkctl/controller/internal/operator/importer/setting"

// Table states the outcome of every key from before 1.0 to v2. A pool's keys, of either role, are under "pool".
func Table() setting.Table {
	return setting.NewTable(
		setting.Carry(`cluster_name k3s_version api_server_hostname schedule_workloads_on_masters
			protect_against_deletion create_load_balancer_for_the_kubernetes_api k3s_upgrade_concurrency
			image autoscaling_image snapshot_os additional_packages additional_pre_k3s_commands additional_post_k3s_commands post_create_commands
			kube_api_server_args kube_scheduler_args kube_controller_manager_args kubelet_args kube_proxy_args cluster_autoscaler_args

			masters masters_pool worker_node_pools location pool.name pool.instance_type pool.instance_count pool.location pool.locations
			pool.image pool.labels pool.taints pool.autoscaling.enabled pool.autoscaling.min_instances pool.autoscaling.max_instances
			pool.additional_packages pool.additional_pre_k3s_commands pool.additional_post_k3s_commands pool.post_create_commands
			pool.external.provider pool.external.robot_user pool.external.robot_password

			api_allowed_networks enable_public_net_ipv4 enable_public_net_ipv6 enable_encryption existing_network private_network_subnet
			cluster_cidr service_cidr cluster_dns disable_flannel
			networking.cluster_cidr networking.service_cidr networking.cluster_dns networking.cluster_domain
			networking.node_port_firewall_enabled networking.node_port_range
			networking.allowed_networks.api networking.allowed_networks.custom_firewall_rules
			networking.public_network.ipv4 networking.public_network.ipv6
			networking.private_network.enabled networking.private_network.subnet networking.private_network.existing_network_name
			networking.cni.enabled networking.cni.mode networking.cni.encryption networking.cni.cilium_egress_gateway
			networking.cni.flannel.disable_kube_proxy networking.cni.cilium.chart_version networking.cni.cilium.helm_values_path
			networking.cni.cilium.routing_mode networking.cni.cilium.tunnel_protocol networking.cni.cilium.hubble_enabled
			networking.cni.cilium.hubble_metrics networking.cni.cilium.hubble_relay_enabled networking.cni.cilium.hubble_ui_enabled
			networking.cni.cilium.operator_replicas networking.cni.cilium.operator_memory_request networking.cni.cilium.agent_memory_request

			datastore.mode datastore.etcd.snapshot_retention datastore.etcd.snapshot_schedule_cron datastore.etcd.s3_enabled
			datastore.etcd.s3_endpoint datastore.etcd.s3_region datastore.etcd.s3_bucket datastore.etcd.s3_folder
			datastore.etcd.s3_access_key datastore.etcd.s3_secret_key datastore.etcd.s3_force_path_style

			addons.traefik.enabled addons.servicelb.enabled addons.metrics_server.enabled addons.local_path_storage_class.enabled
			addons.csi_driver.enabled addons.cloud_controller_manager.enabled addons.cluster_autoscaler.enabled
			addons.cluster_autoscaler.scan_interval addons.cluster_autoscaler.scale_down_delay_after_add
			addons.cluster_autoscaler.scale_down_delay_after_delete addons.cluster_autoscaler.scale_down_delay_after_failure
			addons.cluster_autoscaler.max_node_provision_time addons.cluster_autoscaler.container_image_tag
			addons.embedded_registry_mirror.enabled addons.embedded_registry_mirror.private_registry_config
			local_path_storage_class.enabled embedded_registry_mirror.enabled manifests.cluster_autoscaler_container_image_tag`),

		setting.Needless("hkctl reads the token from HCLOUD_TOKEN", `hetzner_token`),
		setting.Needless("`hkctl kubeconfig` prints one", `kubeconfig_path`),
		setting.Needless("hkctl uses no SSH", `networking.ssh networking.allowed_networks.ssh ssh_allowed_networks ssh_port ssh_key_path
			public_ssh_key_path private_ssh_key_path use_ssh_agent verify_host_key`),
		setting.Needless("a machine joins by `hkctl node invite`, with no SSH", `pool.external.nodes`),
		setting.Needless(setting.FixedNames, `include_instance_type_in_instance_name pool.legacy_instance_type
			pool.include_cluster_name_as_prefix`),
		setting.Needless("hkctl sees to it by itself", `config_format_version grow_root_partition_automatically pool.grow_root_partition_automatically
			networking.public_network.use_local_firewall networking.public_network.hetzner_ips_query_server_url
			networking.cni.cilium.k8s_service_host networking.cni.cilium.k8s_service_port`),
		setting.Needless("k3s's own cloud controller is off", `kube_cloud_controller_manager_args`),
		setting.Needless("the controller rolls out upgrades itself", `addons.system_upgrade_controller system_upgrade_controller_manifest_url
			manifests.system_upgrade_controller_deployment_manifest_url manifests.system_upgrade_controller_crd_manifest_url`),
		setting.Needless("hkctl installs a pinned chart; see `addons.NAME.version`", `addons.csi_driver.manifest_url
			addons.cloud_controller_manager.manifest_url addons.cluster_autoscaler.manifest_url addons.cluster_autoscaler.local_manifest_path
			cloud_controller_manager_manifest_url csi_driver_manifest_url manifests.cloud_controller_manager_manifest_url
			manifests.csi_driver_manifest_url manifests.cluster_autoscaler_manifest_url`),

		setting.Lacking("hkctl always uses embedded etcd", `datastore.external_datastore_endpoint`),
		setting.Lacking("encryption is always WireGuard", `networking.cni.cilium.encryption_type`),
	)
}
