package restore

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Known is what the operator's machine has of the cluster's secrets, which may be newer than a backup's.
type Known struct {
	// LaterKeys follow the backup's own key in a key file.
	LaterKeys []string
	// CA is the one that the operator's credential trusts, or "".
	CA string
}

func (k Known) hasLaterCA(secrets *hkctlv1.Secrets) bool {
	earlier := func(ca *hkctlv1.EarlierCA) bool { return string(ca.GetCertificate()) == k.CA }
	return k.CA != "" && k.CA != string(secrets.GetCaCertificate()) && !slices.ContainsFunc(secrets.GetEarlierCas(), earlier)
}

// RenewSecrets is for a record some of whose secrets have been replaced since, perhaps because their holder left.
// Nothing says which others were, so all are replaced again. The later keys still open their backups.
// It returns that part of the plan, or nil.
func RenewSecrets(r *hkctlv1.Record, known Known, survey Survey, author string) (*hkctlv1.Plan, error) {
	laterCA := known.hasLaterCA(r.GetSecrets())
	if len(known.LaterKeys) == 0 && !laterCA {
		return nil, nil
	}
	fresh, err := pki.NewBackupKey()
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Concat(known.LaterKeys, []string{fresh}) {
		record.ReplaceBackupKey(r, key)
	}
	record.QueueEveryRotation(r, author)

	p := planner{new(hkctlv1.Plan)}
	p.add(replace, "secrets", r.GetName(), "some were replaced after this backup, so all are rotated again, as by `hkctl rotate all`").Lines = []string{
		"k3s restarts four times on every node; every kubeconfig and exported ServiceAccount token ends",
		"later backups get a new key; keep a new copy of key.txt",
	}
	if len(survey.Servers) > 0 {
		f := finding.SurvivorsCutOff.Newf("if hkctl's CA was rotated after this backup, the surviving nodes will refuse the new control plane")
		if laterCA {
			f = finding.SurvivorsCutOff.Newf("hkctl's CA was rotated after this backup, so the surviving nodes will refuse the new control plane")
		}
		f.Fix = "Put a newer backup beside this one: whoever rotated has it in HKCTL_HOME, and you can still restore the older data. Or go on, and replace each node that stays disconnected with `hkctl node replace`."
		p.Findings = append(p.Findings, f)
	}
	return p.Plan, nil
}
