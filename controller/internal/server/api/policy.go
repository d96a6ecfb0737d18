package api

import (
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// party is a set of kinds of caller.
type party uint8

const (
	anonymous party = 1 << iota
	// claimant holds an operator's certificate from the CA in the first server's user data.
	claimant
	nodeAgent
	// peer is another controller of the cluster.
	peer
	viewer
	admin

	operator = viewer | admin
)

// scope says which controllers answer a method. The others forward an operator's call, and redirect anyone else.
type scope uint8

const (
	// activeOnly methods change something.
	activeOnly scope = iota
	// unlessRedirected methods are answered by the active controller, or by any when none is.
	unlessRedirected
	// always methods are about this very controller.
	always
)

type rule struct {
	callers party
	scope   scope
}

// policy says who may call what. A method that it does not list is denied.
var policy = map[string]rule{
	hkctlv1.BootstrapService_Claim_FullMethodName: {claimant, always},

	hkctlv1.EnrolmentService_Enrol_FullMethodName: {anonymous, activeOnly},
	hkctlv1.EnrolmentService_Renew_FullMethodName: {anonymous, always},

	hkctlv1.EnrolmentService_CheckInvitation_FullMethodName:  {anonymous, activeOnly},
	hkctlv1.ClusterService_Invite_FullMethodName:             {admin, activeOnly},
	hkctlv1.ClusterService_WithdrawInvitation_FullMethodName: {admin, activeOnly},
	hkctlv1.ClusterService_ReleaseMachines_FullMethodName:    {admin, activeOnly},

	hkctlv1.NodeService_WatchDesired_FullMethodName: {nodeAgent, unlessRedirected},
	hkctlv1.NodeService_Report_FullMethodName:       {nodeAgent, unlessRedirected},
	hkctlv1.NodeService_PushJournal_FullMethodName:  {nodeAgent, unlessRedirected},
	hkctlv1.NodeService_WatchCalls_FullMethodName:   {nodeAgent, unlessRedirected},
	hkctlv1.NodeService_Answer_FullMethodName:       {nodeAgent, unlessRedirected},
	hkctlv1.NodeService_Relay_FullMethodName:        {nodeAgent | admin, unlessRedirected},
	hkctlv1.NodeService_Download_FullMethodName:     {nodeAgent | peer, always},
	hkctlv1.NodeService_Identify_FullMethodName:     {nodeAgent, always},

	hkctlv1.AccessService_ListCredentials_FullMethodName: {operator, unlessRedirected},
	hkctlv1.AccessService_Grant_FullMethodName:           {admin, activeOnly},
	hkctlv1.AccessService_Revoke_FullMethodName:          {admin, activeOnly},
	hkctlv1.AccessService_Rotate_FullMethodName:          {admin, activeOnly},

	hkctlv1.ClusterService_Info_FullMethodName:          {operator | peer, always},
	hkctlv1.ClusterService_Status_FullMethodName:        {operator, unlessRedirected},
	hkctlv1.ClusterService_Events_FullMethodName:        {operator | peer, unlessRedirected},
	hkctlv1.ClusterService_Logs_FullMethodName:          {operator, unlessRedirected},
	hkctlv1.ClusterService_Describe_FullMethodName:      {operator, unlessRedirected},
	hkctlv1.ClusterService_History_FullMethodName:       {operator, unlessRedirected},
	hkctlv1.ClusterService_Export_FullMethodName:        {operator, unlessRedirected},
	hkctlv1.ClusterService_Plan_FullMethodName:          {operator, unlessRedirected},
	hkctlv1.ClusterService_Exec_FullMethodName:          {admin, unlessRedirected},
	hkctlv1.ClusterService_Kubeconfig_FullMethodName:    {operator, unlessRedirected},
	hkctlv1.ClusterService_Apply_FullMethodName:         {admin, activeOnly},
	hkctlv1.ClusterService_OfferPrograms_FullMethodName: {admin, activeOnly},
	hkctlv1.ClusterService_Upload_FullMethodName:        {admin, unlessRedirected},
	hkctlv1.ClusterService_ApproveNode_FullMethodName:   {admin, activeOnly},
	hkctlv1.ClusterService_RolloutStatus_FullMethodName: {operator, unlessRedirected},
	hkctlv1.ClusterService_PauseRollout_FullMethodName:  {admin, activeOnly},
	hkctlv1.ClusterService_QueueTasks_FullMethodName:    {admin, activeOnly},
	hkctlv1.ClusterService_CancelRollout_FullMethodName: {admin, activeOnly},
	hkctlv1.ClusterService_AllowReset_FullMethodName:    {admin, unlessRedirected},
	hkctlv1.ClusterService_PlanRemoval_FullMethodName:   {admin, activeOnly},
	hkctlv1.ClusterService_PlanShrink_FullMethodName:    {admin, activeOnly},
	hkctlv1.ClusterService_Shrink_FullMethodName:        {admin, activeOnly},
	hkctlv1.ClusterService_Freeze_FullMethodName:        {admin, activeOnly},

	hkctlv1.ProxyService_Tunnel_FullMethodName: {operator, unlessRedirected},

	hkctlv1.BackupService_BackupKey_FullMethodName:      {admin, unlessRedirected},
	hkctlv1.BackupService_CreateBackup_FullMethodName:   {admin, activeOnly},
	hkctlv1.BackupService_ListBackups_FullMethodName:    {operator, unlessRedirected},
	hkctlv1.BackupService_ReadBackup_FullMethodName:     {admin, unlessRedirected},
	hkctlv1.BackupService_DeleteBackup_FullMethodName:   {admin, activeOnly},
	hkctlv1.BackupService_VerifyBackup_FullMethodName:   {admin, unlessRedirected},
	hkctlv1.BackupService_CollectBackups_FullMethodName: {admin, always},
	hkctlv1.BackupService_Recover_FullMethodName:        {admin, always},
	hkctlv1.BackupService_OfferRecord_FullMethodName:    {peer, always},
	hkctlv1.BackupService_Yield_FullMethodName:          {peer, always},
}

// looksOnly lists what an hkctl older than the controller may call. A plan is not among them, since it would be the wrong one.
var looksOnly = []string{
	hkctlv1.ClusterService_Info_FullMethodName, hkctlv1.ClusterService_Status_FullMethodName, hkctlv1.ClusterService_Events_FullMethodName,
	hkctlv1.ClusterService_Logs_FullMethodName, hkctlv1.ClusterService_Describe_FullMethodName, hkctlv1.ClusterService_Kubeconfig_FullMethodName,
	hkctlv1.ClusterService_RolloutStatus_FullMethodName, hkctlv1.AccessService_ListCredentials_FullMethodName,
	hkctlv1.ClusterService_History_FullMethodName, hkctlv1.ClusterService_Export_FullMethodName,
	hkctlv1.BackupService_BackupKey_FullMethodName, hkctlv1.BackupService_CreateBackup_FullMethodName,
	hkctlv1.BackupService_ListBackups_FullMethodName, hkctlv1.BackupService_ReadBackup_FullMethodName, hkctlv1.BackupService_VerifyBackup_FullMethodName,
	hkctlv1.ProxyService_Tunnel_FullMethodName,
	// A destroy needs no controller, so refusing this would only leave one creating servers meanwhile.
	hkctlv1.ClusterService_Freeze_FullMethodName,
}
