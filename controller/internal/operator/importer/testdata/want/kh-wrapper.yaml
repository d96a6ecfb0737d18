# main.tf:6 import-unresolved: control_plane_nodepools is needed, but var.control_planes has no value. Pass --var control_planes=VALUE or --var-file FILE, or set TF_VAR_control_planes.
# main.tf:7 import-unresolved: agent_nodepools is needed, but var.agents has no value. Pass --var agents=VALUE or --var-file FILE, or set TF_VAR_agents.
