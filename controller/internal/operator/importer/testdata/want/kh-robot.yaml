# Imported from kube-hetzner, for a new cluster.
version: 1
name: metal
os: leapmicro
k3s: {version: stable}
control_planes:
  - name: cp
    type: cx23
    location: fsn1
    count: 3
    node:
      kube_reserved: {cpu: 250m, memory: 1500Mi, ephemeral_storage: 1Gi}
      system_reserved: {cpu: 250m, memory: 300Mi}
workers:
  - name: web
    type: cx23
    location: fsn1
    count: 1
    node:
      kube_reserved: {cpu: 50m, memory: 300Mi, ephemeral_storage: 1Gi}
      system_reserved: {cpu: 250m, memory: 300Mi}
  - name: robot
    external: true
    labels: {tier: db}
  - name: robot-2
    external: true
    taints: ['gpu=true:NoSchedule']
network:
  cidr: 10.0.0.0/8
  subnet: 10.0.0.0/16
  vswitch: {id: 43210, vlan: 4002, subnet: 10.200.0.0/16}
robot:
  user: {env: ROBOT_USER}
  password: {env: ROBOT_PASSWORD}
firewall: {icmp: false, restrict_outbound: true}
ingress:
  load_balancer: {location: nbg1}
  redirect_to_https: true
addons:
  cert-manager: {enabled: true}
rollout: {follow_channel: true, os_updates: true}
# kube.tf:14 import-not-needed: not needed: expose_routes_to_vswitch (pod traffic to external nodes goes through a tunnel).
# kube.tf:16 import-not-needed: not needed: extra_robot_nodes[0].host, extra_robot_nodes[1].host, extra_robot_nodes[2].host, extra_robot_nodes[2].ssh_port (a machine joins by `hkctl node invite`, with no SSH).
# kube.tf:16 import-not-needed: not needed: extra_robot_nodes[0].private_ipv4, extra_robot_nodes[1].interface, extra_robot_nodes[1].private_ipv4, extra_robot_nodes[2].private_ipv4 (hkctl sets up the VLAN interface, and gives it an address).
# kube.tf:12 import-mended: the pool name "robot" is now "robot-2", since it must be unique and fit into a node's name.
# kube.tf:10 import-secret: robot_user is a secret, and is now read from ROBOT_USER. Set ROBOT_USER before you plan or apply.
# kube.tf:11 import-secret: robot_password is a secret, and is now read from ROBOT_PASSWORD. Set ROBOT_PASSWORD before you plan or apply.
# kube.tf:12 import-choose: the pool robot is external, and starts empty: hkctl uses no SSH, so each machine joins by invitation. After the apply, uninstall k3s from each machine and run `hkctl node invite robot NAME`. For a Robot server, NAME is its name in Robot.
# kube.tf:12 import-choose: the pool robot-2 is external, and starts empty: hkctl uses no SSH, so each machine joins by invitation. After the apply, uninstall k3s from each machine and run `hkctl node invite robot-2 NAME`. For a Robot server, NAME is its name in Robot.
# kube.tf:1 import-choose: kube-hetzner's SELinux policy allowed more than hkctl's: here an unprivileged pod cannot read logs from the host's /var/log, or write to a hostPath in /var/lib, /etc or /opt. Give such pods, log collectors among them, the type spc_t in `securityContext.seLinuxOptions`, or allow what they need in `node.selinux.modules`.
# kube.tf:0 setting-doubtful: in the new cluster, at firewall.restrict_outbound: outbound traffic of pool "robot" is not restricted, since Hetzner's cloud firewall covers only cloud servers. Restrict it in the machines' own firewall, such as Robot's.
