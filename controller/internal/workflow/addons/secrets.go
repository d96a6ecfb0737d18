package addons

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// restartAnnotation is written together with a Secret's new data, and removed
// once its consumers are restarted, so that a crash in between loses no restart.
const restartAnnotation = "hkctl/restart-pending"

// robotMark is a key beside Robot's credentials if they came from the cluster file, and so go when they leave it.
const robotMark = "robot-set-by"

// secret is one of hkctl's Secrets in kube-system as it should be.
type secret struct {
	name string
	data map[string]string
	// shared keeps keys that others added, such as the CCM's robot-user.
	shared bool
}

func hetznerSecretJob(in Inputs) job {
	network := ""
	if in.Spec.Network.Private.On() {
		id := in.Record.GetInfrastructure().GetNetworkId()
		if id == 0 {
			return failedJob(secretJob(secret{name: catalogue.HetznerSecret}), errors.New("waiting for the private network"))
		}
		network = strconv.FormatInt(id, 10)
	}
	data := map[string]string{"token": in.Record.GetSecrets().GetHetznerToken(), "network": network}
	if robot := in.Spec.Robot; robot != nil {
		data[catalogue.RobotUserKey], data[catalogue.RobotPasswordKey], data[robotMark] = robot.User.Reveal(), robot.Password.Reveal(), "hkctl"
	}
	return secretJob(secret{name: catalogue.HetznerSecret, shared: true, data: data})
}

// autoscalerSecretJob goes by the pools and not by the add-on, so that an autoscaler which was handed over stays current.
func (w *Workflow) autoscalerSecretJob(in Inputs, facts catalogue.Facts, revision *hkctlv1.Revision) job {
	want := secret{name: catalogue.AutoscalerSecret}
	inputs := catalogue.AutoscalerInputs{
		Token: in.Record.GetSecrets().GetHetznerToken(), Infrastructure: in.Record.GetInfrastructure(),
		Images: revision.GetImages(), UserData: map[string]string{},
	}
	var err error
	for _, pool := range in.Spec.AutoscaledPools() {
		if inputs.UserData[pool.Name], err = w.options.PoolUserData(in.Record, pool.Name); err != nil {
			return failedJob(secretJob(want), fmt.Errorf("write the user data of pool %s: %w", pool.Name, err))
		}
	}
	if len(inputs.UserData) > 0 {
		if want.data, err = catalogue.AutoscalerEnvironment(in.Spec, facts, inputs); err != nil {
			return failedJob(secretJob(want), err)
		}
	}
	return secretJob(want)
}

// secretJob keeps the Secret as it should be, or deletes it if it has no data.
func secretJob(want secret) job {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(want.data)) {
		parts = append(parts, key, want.data[key])
	}
	return job{
		key: secretKey(want.name), name: "secret " + want.name, fingerprint: digest(parts...),
		run: func(ctx context.Context, r *run) {
			for r.persist(ctx, "writing", readTimeout, func(ctx context.Context) error { return r.writeSecret(ctx, want) }) {
				r.report(state{ready: true})
				if want.data == nil || !sleep.For(ctx, slowPoll) {
					return
				}
			}
		},
	}
}

func (r *run) writeSecret(ctx context.Context, want secret) error {
	have, err := r.cluster.GetSecret(ctx, kube.SystemNamespace, want.name)
	absent := errors.Is(err, kube.ErrNotFound)
	switch {
	case err != nil && !absent:
		return err
	case want.data == nil && absent:
		return nil
	case want.data == nil:
		return r.cluster.DeleteSecret(ctx, kube.SystemNamespace, want.name)
	}

	data := map[string][]byte{}
	if want.shared {
		maps.Copy(data, have.Data)
	}
	if data[robotMark] != nil {
		for _, key := range []string{robotMark, catalogue.RobotUserKey, catalogue.RobotPasswordKey} {
			delete(data, key)
		}
	}
	for key, value := range want.data {
		data[key] = []byte(value)
	}
	if !maps.EqualFunc(data, have.Data, bytes.Equal) {
		have.Namespace, have.Name, have.Data = kube.SystemNamespace, want.name, data
		// Pods may be running on the data of a Secret that was deleted, so a new one restarts them too.
		have.Annotations = annotated(have.Annotations, digest(r.job.fingerprint, have.Version))
		if have, err = r.cluster.PutSecret(ctx, have); err != nil {
			return err
		}
		r.event("secret-written", "wrote the Secret %s/%s", kube.SystemNamespace, want.name)
	}
	return r.restartConsumers(ctx, have)
}

func (r *run) restartConsumers(ctx context.Context, stored kube.Secret) error {
	mark, pending := stored.Annotations[restartAnnotation]
	if !pending {
		return nil
	}
	restarted, err := r.cluster.RestartConsumers(ctx, stored.Namespace, stored.Name, mark)
	if len(restarted) > 0 {
		r.recheckDependents()
	}
	for _, workload := range restarted {
		r.event("addon-restarted", "restarted %s, since the Secret %s changed", workload, stored.Name)
	}
	if err != nil {
		return err
	}
	stored.Annotations = maps.Clone(stored.Annotations)
	delete(stored.Annotations, restartAnnotation)
	_, err = r.cluster.PutSecret(ctx, stored)
	return err
}

func annotated(annotations map[string]string, mark string) map[string]string {
	result := map[string]string{}
	maps.Copy(result, annotations)
	result[restartAnnotation] = mark
	return result
}
