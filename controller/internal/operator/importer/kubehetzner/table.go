package kubehetzner

import "github.com/hkctl/hkctl/controller/internal/operator/importer/setting"

// Table states the outcome of every variable from v1 to v3. A pool's fields, of any kind of pool, are under "pool".
func Table() setting.Table {
	return setting.NewTable(
		setting.Carry(`cluster_name base_domain kubernetes_distribution control_plane_nodepools agent_nodepools autoscaler_nodepools
			allow_scheduling_on_control_plane placement_group_disable enable_placement_groups enable_delete_protection
			exclude_agents_from_external_load_balancers disable_selinux enable_selinux preinstall_exec postinstall_exec`),
		setting.Carry(`pool.name pool.server_type pool.location pool.count pool.nodes pool.min_nodes pool.max_nodes pool.labels pool.taints
			pool.annotations pool.hcloud_labels pool.server_labels pool.kubelet_args pool.backups pool.swap_size pool.zram_size pool.selinux
			pool.os pool.disable_ipv4 pool.disable_ipv6 pool.enable_public_ipv4 pool.enable_public_ipv6 pool.floating_ip
			pool.longhorn_volume_size pool.longhorn_mount_path pool.attached_volumes pool.extra_write_files pool.extra_runcmd`),
		setting.Carry(`existing_network_id existing_network network_ipv4_cidr cluster_ipv4_cidr service_ipv4_cidr cluster_dns_ipv4 nat_router
			dns_servers firewall_kube_api_source extra_firewall_rules restrict_outbound_traffic block_icmp_ping_in allow_inbound_icmp
			cni_plugin enable_wireguard enable_cni_wireguard_encryption flannel_backend disable_kube_proxy enable_kube_proxy
			disable_network_policy enable_network_policy`),
		setting.Carry(`robot_user robot_password enable_robot_ccm robot_ccm_enabled vswitch_id vswitch_subnet_index extra_robot_nodes
			robot_node.vlan_id robot_node.labels robot_node.taints`),
		setting.Carry(`load_balancer_location load_balancer_type load_balancer_disable_ipv6 load_balancer_enable_ipv6
			load_balancer_disable_public_network load_balancer_enable_public_network load_balancer_algorithm_type
			load_balancer_health_check_interval load_balancer_health_check_timeout load_balancer_health_check_retries
			lb_hostname load_balancer_hostname enable_klipper_metal_lb use_klipper_lb`),
		setting.Carry(`use_control_plane_lb enable_control_plane_load_balancer control_plane_lb_type control_plane_load_balancer_type
			control_plane_lb_enable_public_interface control_plane_load_balancer_enable_public_network additional_tls_sans
			kubeconfig_server_address control_plane_endpoint authentication_config kube_apiserver_args
			audit_policy_config audit_log_path audit_log_max_age audit_log_max_backups audit_log_max_size
			k3s_audit_policy_config k3s_audit_log_path k3s_audit_log_maxage k3s_audit_log_maxbackup k3s_audit_log_maxsize`),
		setting.Carry(`initial_k3s_channel k3s_channel install_k3s_version k3s_version etcd_s3_backup k3s_registries registries_config
			embedded_registry_mirror control_planes_custom_config agent_nodes_custom_config k3s_exec_server_args control_plane_exec_args
			k3s_exec_agent_args agent_exec_args k3s_prefer_bundled_bin prefer_bundled_bin k3s_global_kubelet_args global_kubelet_args
			k3s_control_plane_kubelet_args control_plane_kubelet_args k3s_agent_kubelet_args agent_kubelet_args
			k3s_autoscaler_kubelet_args autoscaler_kubelet_args kubelet_config k3s_kubelet_config`),
		setting.Carry(`automatically_upgrade_k3s automatically_upgrade_kubernetes automatically_upgrade_os system_upgrade_use_drain
			enable_system_upgrade_controller enable_kured kured_options system_upgrade_schedule_window`),
		setting.Carry(`autoscaler_labels autoscaler_taints autoscaler_disable_ipv4 autoscaler_disable_ipv6 autoscaler_enable_public_ipv4
			autoscaler_enable_public_ipv6 cluster_autoscaler_version cluster_autoscaler_extra_args cluster_autoscaler_log_level
			cluster_autoscaler_log_to_stderr cluster_autoscaler_stderr_threshold cluster_autoscaler_image cluster_autoscaler_replicas
			cluster_autoscaler_resource_values`),
		setting.Carry(`cilium_version cilium_values cilium_merge_values cilium_routing_mode cilium_ipv4_native_routing_cidr
			cilium_egress_gateway_enabled cilium_hubble_enabled cilium_hubble_metrics_enabled cilium_load_balancer_acceleration_mode
			cilium_loadbalancer_acceleration_mode calico_version hetzner_ccm_version hetzner_ccm_values hetzner_ccm_merge_values
			hetzner_csi_version hetzner_csi_values hetzner_csi_merge_values disable_hetzner_csi enable_hetzner_csi
			enable_metrics_server metrics_server_enabled enable_local_storage`),
		setting.Carry(`ingress_controller enable_nginx enable_traefik traefik_enabled ingress_replica_count ingress_max_replica_count
			traefik_version traefik_values traefik_merge_values traefik_ingress_values traefik_image_tag traefik_autoscaling
			traefik_redirect_to_https traefik_pod_disruption_budget traefik_resource_limits traefik_resource_values
			traefik_additional_ports traefik_additional_options traefik_additional_trusted_ips
			nginx_version nginx_values nginx_merge_values nginx_ingress_values haproxy_version haproxy_values haproxy_merge_values
			haproxy_requests_cpu haproxy_requests_memory haproxy_additional_proxy_protocol_ips`),
		setting.Carry(`enable_longhorn longhorn_version longhorn_values longhorn_merge_values longhorn_replica_count longhorn_fstype
			enable_csi_driver_smb csi_driver_smb_version csi_driver_smb_values csi_driver_smb_merge_values
			enable_cert_manager cert_manager_version cert_manager_values cert_manager_merge_values
			enable_rancher rancher_hostname rancher_version rancher_values rancher_merge_values rancher_bootstrap_password
			extra_kustomize_folder extra_kustomize_parameters user_kustomizations`),

		setting.Needless("hkctl reads the token from HCLOUD_TOKEN", `hcloud_token nat_router_hcloud_token`),
		setting.Needless("the new cluster gets its own token, which its backups hold; keep this one for the old cluster's snapshots", `k3s_token cluster_token`),
		setting.Needless("hkctl uses no SSH", `ssh_port ssh_public_key ssh_private_key ssh_hcloud_key_label ssh_additional_public_keys
			hcloud_ssh_key_id ssh_max_auth_tries firewall_ssh_source ssh_authorized_keys_exclusive public_key private_key
			additional_public_keys use_private_nat_router_bastion optional_bastion_host node_connection_overrides nat_router.enable_sudo`),
		setting.Needless("hkctl writes no such file; see `hkctl kubeconfig` and `hkctl render`", `create_kubeconfig create_kustomization export_values`),
		setting.Needless(setting.FixedNames, `use_cluster_name_in_node_name pool.append_index_to_node_name pool.append_random_suffix`),
		setting.Needless("it follows from the pools", `network_region enabled_architectures`),
		setting.Needless("hkctl needs a snapshot with its agent in it; run `hkctl image build`", `microos_x86_snapshot_id microos_arm_snapshot_id
			microos_snapshot_id leapmicro_x86_snapshot_id leapmicro_arm_snapshot_id opensuse_microos_mirror_link pool.os_snapshot_id`),
		setting.Needless("hkctl fills placement groups by itself", `pool.placement_group pool.placement_group_compat_idx pool.placement_group_index`),
		setting.Needless("all servers share one subnet", `nat_router_subnet_index network_subnet_mode subnet_count subnet_amount pool.subnet_ip_range`),
		setting.Needless("a change of type replaces the server", `keep_disk_agents keep_disk_cp keep_disk_agent_nodes keep_disk_control_plane_nodes pool.keep_disk`),
		setting.Needless("the controller rolls out upgrades and reboots itself", `sys_upgrade_controller_version system_upgrade_controller_version
			kured_version kubernetes_config_updates_use_kured_sentinel`),
		setting.Needless("hkctl installs add-ons with Helm, in dependency order", `hetzner_ccm_use_helm longhorn_helmchart_bootstrap
			csi_driver_smb_helmchart_bootstrap cert_manager_helmchart_bootstrap rancher_helmchart_bootstrap kustomize_apply_options
			user_kustomizations.apply_options user_kustomizations.allow_empty`),
		setting.Needless("hkctl sees to it by itself", `enable_iscsid enable_secrets_encryption address_for_connectivity_test k3s_artifact_sha256
			cluster_autoscaler_server_creation_timeout cluster_autoscaler_tolerations cluster_autoscaler_resource_limits
			pool.join_endpoint_type pool.attached_volumes.automount pool.extra_write_files.owner`),
		setting.Needless("a machine joins by `hkctl node invite`, with no SSH", `robot_node.host robot_node.ssh_user robot_node.ssh_port robot_node.ssh_private_key`),
		setting.Needless("hkctl sets up the VLAN interface, and gives it an address", `robot_node.private_ipv4 robot_node.interface robot_node.mtu
			robot_node.routes robot_node.flannel_iface`),
		setting.Needless("pod traffic to external nodes goes through a tunnel", `expose_routes_to_vswitch`),

		setting.Lacking("hkctl runs k3s only", `rke2_channel rke2_version rke2_artifact_sha256`),
		setting.Lacking("a cluster has one network; for over 100 nodes set `network.private: false`", `extra_network_ids multinetwork_mode
			enable_experimental_cilium_public_overlay multinetwork_transport_ip_family multinetwork_cilium_mtu
			multinetwork_cilium_peer_ipv4_cidrs multinetwork_cilium_peer_ipv6_cidrs pool.network_id pool.network_scope`),
		setting.Lacking("nodes do not talk over Tailscale", `node_transport_mode tailscale_node_transport tailscale_auth_key
			tailscale_control_plane_auth_key tailscale_agent_auth_key tailscale_autoscaler_auth_key tailscale_oauth_client_secret`),
		setting.Lacking("pods and Services have IPv4 addresses only", `cluster_ipv6_cidr service_ipv6_cidr`),
		setting.Lacking("the API is always on port 6443", `kubernetes_api_port`),
		setting.Lacking("hkctl makes each server's addresses", `primary_ip_pool pool.primary_ipv4_id pool.primary_ipv6_id pool.floating_ip_id
			pool.floating_ip_type pool.floating_ip_rdns`),
		setting.Lacking("put the rules themselves under `firewall.rules`", `extra_firewall_ids myipv4_ref cluster_autoscaler_metrics_firewall_source`),
		setting.Lacking("NAT servers take no labels or commands", `nat_router.labels nat_router.extra_runcmd`),
		setting.Lacking("the API and the ingress each have their own load balancer", `reuse_control_plane_load_balancer`),
		setting.Lacking("add-ons have fixed repositories and namespaces; use `charts` for others", `ingress_target_namespace
			ingress_controller_use_system_namespace longhorn_repository longhorn_namespace rancher_install_channel`),
		setting.Lacking("add the objects under `manifests`, and enable it in the add-on's values", `cilium_egress_gateway_ha_enabled enable_load_balancer_monitoring`),
		setting.Carry(`cilium_gateway_api_enabled traefik_provider_kubernetes_gateway_enabled`),
		setting.Needless("hkctl installs the release that its Traefik and Cilium need", `gateway_api_version`),
		setting.Lacking("download the manifest, and list it under `manifests`", `rancher_registration_manifest_url`),
		setting.Lacking("it is a patch, and hkctl installs Calico's chart; use `addons.calico.values`", `calico_values`),
		setting.Lacking("use cert-manager", `traefik_acme_tls traefik_acme_email`),
		setting.Lacking("run such commands with kubectl after `hkctl apply`", `extra_kustomize_deployment_commands
			user_kustomizations.pre_commands user_kustomizations.post_commands`),
		setting.Lacking("drains always respect disruption budgets", `system_upgrade_enable_eviction`),
		setting.Lacking("keep a systemd drop-in for k3s with `node.files`", `additional_k3s_environment additional_kubernetes_install_environment`),
		setting.Lacking("add them to the snapshot, or use `node.packages` on Ubuntu or Debian", `extra_packages_to_install`),
		setting.Lacking("volumes have no labels or protection of their own", `pool.attached_volumes.labels pool.attached_volumes.delete_protection`),
		setting.Lacking("hkctl imports one cluster", `count for_each`),
	)
}
