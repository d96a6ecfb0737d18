package virtual

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/scenarios"
	"github.com/hkctl/hkctl/proto/layout"
)

func (w world) keepConfigMap(name string) {
	w.t.Helper()
	if err := w.newestEtcd().Kubernetes.Create("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + ", namespace: default}\n"); err != nil {
		w.t.Fatal(err)
	}
}

func (w world) expectConfigMap(name string, wanted bool) {
	w.t.Helper()
	if exists := w.newestEtcd().Kubernetes.UIDOf("ConfigMap default/"+name) != ""; exists != wanted {
		w.t.Errorf("the ConfigMap %s exists: %t", name, exists)
	}
}

// copiesHere returns the paths of this machine's backups of cluster prod, oldest first.
func (w world) copiesHere() []string {
	paths, _ := filepath.Glob(filepath.Join(w.Home(), "backups", "prod.*", "*.age")) // The pattern is sound.
	return paths
}

// withOnly returns a machine that has nothing but the token, a backup as "backup" and the key as "key".
func (w world) withOnly(backup string) world {
	w.t.Helper()
	other := w.elsewhere("")
	other.WriteFile("backup", w.readFile(backup))
	other.WriteFile("key", w.readFile(filepath.Join(filepath.Dir(backup), "key.txt")))
	return other
}

func (w world) readFile(path string) string {
	w.t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		w.t.Fatal(err)
	}
	return string(content)
}

func (w world) readOn(name, path string) string {
	w.t.Helper()
	server, _ := w.API.Server(name)
	content, err := w.Sim().Host(server.ID).ReadFile(path)
	if err != nil {
		w.t.Fatal(err)
	}
	return string(content)
}

func (w world) backUpToFile() string {
	w.t.Helper()
	return decode[listedBackup](w, w.Must("backup", "create", "-o", "json")).File
}

// restored runs a restore that must succeed, and returns all that it printed.
func (w world) restored(args ...string) string {
	w.t.Helper()
	result := w.Hkctl(w.t.Context(), append([]string{"restore", "--yes"}, args...)...)
	if result.Status != 0 {
		w.t.Fatalf("restore %v: exit status %d\n%s%s", args, result.Status, result.Stderr, result.Stdout)
	}
	return result.Stderr + result.Stdout
}

func (w world) expectSaid(said string, texts ...string) {
	w.t.Helper()
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(said), " "), text) {
			w.t.Errorf("%q is not in:\n%s", text, said)
		}
	}
}

func TestFirstApplyLeavesABackupThatOutlivesTheControlPlane(t *testing.T) {
	inWorld(t, func(w world) {
		w.Must("init")
		w.Must("apply", "--yes")
		if !w.status().Ready {
			w.t.Errorf("the backup leaves the cluster unready: %+v", w.status())
		}
		w.Fault("delete-server", "demo-cp-1")
		w.expectSaid(w.restored(w.backups()[0].Name), "create server demo-cp-2", "restart server demo-general-1", "back and ready")
		w.expectServers("demo-cp-2", "demo-general-1", "demo-general-2")
	})
}

func TestEachApplyRefreshesTheCopyOnThisMachine(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		manual := w.backUpToFile()
		for range 4 {
			w.Must("apply", "--yes")
		}
		backups, here := w.backups(), w.copiesHere()
		if len(here) != 4 || here[0] != manual || here[3] != backups[len(backups)-1].File {
			w.t.Errorf("this machine has %v of %+v", here, backups)
		}
	})
}

func TestScheduledBackupIsFoundOnTheWorkers(t *testing.T) {
	for _, network := range []string{"true", "false"} {
		for _, how := range []string{"by name", "as the newest"} {
			t.Run("private "+network+" "+how, func(t *testing.T) {
				inWorld(t, func(w world) {
					w.Apply(cluster(1, 3, `backup: {schedule: "*/2 * * * *", retention: 2}`, "network: {private: "+network+"}"))
					w.keepConfigMap("later")
					time.Sleep(7 * time.Minute)
					backups := w.backups()
					last := backups[len(backups)-1]
					if _, warned := w.status().Find("backup-local-only"); warned || last.Kind != "scheduled" || !last.Verified || len(last.Workers) != 2 || last.File != "" {
						w.t.Fatalf("warned: %t; %+v", warned, last)
					}
					if files, err := w.Sim().Host(w.status().Node(last.Workers[0]).ServerID).Host().Files.List(layout.KeptBackupsDir); len(files) != len(backups) {
						w.t.Errorf("a worker has %v (%v), and the cluster %+v", files, err, backups)
					}
					w.faultOn("delete-server", "prod-cp-1", last.Workers[0])
					w.fails(2, "backup-unknown", "restore", "prod-19990101-000000-scheduled", "--yes")
					w.expectSaid(w.restored(map[string]string{"by name": last.Name, "as the newest": "--newest"}[how]), "back and ready")
					w.expectConfigMap("later", true)
					w.expectServers("prod-cp-2", "prod-general-2", "prod-general-3", "prod-general-4")
				})
			})
		}
	}
}

func TestBackupsMoveOnWhenAWorkerLeaves(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		w.Must("node", "replace", "prod-general-1", "--yes")
		w.Eventually("its replacement has the backup", func() bool { return slices.Equal(w.backups()[0].Workers, []string{"prod-general-2"}) })
	})
}

func TestDestroyedClusterComesBackFromItsLastBackup(t *testing.T) {
	const volumes = "  - {name: db, type: cx23, location: fsn1, count: 1, volumes: [{name: data, size: 10G, mount: /var/data}]}"
	private := strings.ReplaceAll(cluster(1, 1, "network: {nat: {type: cx23}}", "api: {load_balancer: {enabled: true}}"), "count: 1}", "count: 1, public_ipv4: false, public_ipv6: false}")
	for name, file := range map[string]string{
		"with a volume": cluster(3, 1, volumes), "with no private network": cluster(1, 1, "network: {private: false}"), "behind NAT": private,
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(file)
				w.keepConfigMap("precious")
				servers, id := len(w.API.Servers()), w.status().ClusterID
				destroyed := decode[struct{ Backup string }](w, w.Must("destroy", "--yes", "-o", "json"))
				kept := w.API.Resources()
				w.Must("backup", "verify")

				other := w.withOnly(destroyed.Backup)
				other.fails(2, "backup-key-missing", "restore", "backup", "--yes")
				other.fails(2, "not-confirmed", "restore", "backup", "--identity", "key")
				w.expect("resources after the refusals", w.API.Resources(), kept...)
				w.expectSaid(other.restored("backup", "--identity", "key"), "create firewall prod", "Monthly cost", "back and ready")
				w.expectConfigMap("precious", true)
				other.WriteFile("cluster.yaml", file)
				other.Must("plan", "--exit-code")
				if status := other.status(); status.ClusterID != id || len(status.Nodes) != servers || len(w.API.Servers()) != servers {
					w.t.Errorf("want %d servers of %s: %+v", servers, id, status)
				}
				other.Must("destroy", "--yes")
				w.expect("what a second destroy keeps", w.API.Resources(), kept...)
			})
		})
	}
}

func TestDestroyedClusterIsRestoredByNameHoweverOftenThatIsInterrupted(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		w.keepConfigMap("precious")
		w.Must("destroy", "--yes")
		w.expect("backups", w.backupKinds(), "apply", "destroy")
		name := w.backups()[1].Name
		for limit := 100 * time.Millisecond; len(w.Sim().Datastores()) == 1 && limit < time.Minute; limit += limit / 3 {
			w.interrupted(limit, "restore", name, "--yes")
		}
		w.awaitReady()
		w.expectConfigMap("precious", true)
		w.expectServers("prod-cp-2", "prod-general-2")
	})
}

func TestDeadClusterIsDestroyedWithNoBackup(t *testing.T) {
	for _, fault := range [][]string{{"power-off", "prod-cp-1"}, {"k3s-failure", "prod-cp-1", "crash"}, {"full-disk", "prod-cp-1"}} {
		t.Run(fault[0], func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(1, 1))
				w.Fault(fault[0], fault[1:]...)
				time.Sleep(10 * time.Second)
				if result := w.Hkctl(w.t.Context(), "destroy", "--yes"); result.Status != 0 || !strings.Contains(result.Stderr, "backup-skipped") ||
					!strings.Contains(result.Stderr, "The newest backup on this machine is "+w.copiesHere()[0]) {
					w.t.Errorf("%+v", result)
				}
				w.expect("resources", w.API.Resources())
			})
		})
	}
}

func TestRotationBeginsAndEndsWithABackupOnThisMachine(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		w.Must("rotate", "k3s-tokens", "--yes")
		w.expect("backups", w.backupKinds(), "apply", "rotation", "rotation")
		if all := w.backups(); all[1].Revision != 1 || all[2].Revision != 2 || len(w.copiesHere()) != 3 {
			w.t.Errorf("the backups are %+v", all)
		}
	})
}

// resourcesOfProd describes the workers, the firewall and the load balancers of cluster prod.
func (w world) resourcesOfProd() (lines []string) {
	w.t.Helper()
	api, own := w.API.Client(), hcloud.ListOpts{LabelSelector: "hkctl/name=prod"}
	servers, _ := api.Server.AllWithOpts(w.t.Context(), hcloud.ServerListOpts{ListOpts: own}) // An empty result fails below.
	for _, s := range servers {
		if s.Labels["hkctl/role"] == "worker" {
			lines = append(lines, fmt.Sprint("server ", s.ID, s.Name, s.Status, s.Labels, s.Protection, s.BackupWindow, len(s.Volumes)))
		}
	}
	walls, _ := api.Firewall.AllWithOpts(w.t.Context(), hcloud.FirewallListOpts{ListOpts: own})
	for _, wall := range walls {
		for _, rule := range wall.Rules {
			lines = append(lines, fmt.Sprint("firewall ", wall.ID, wall.Labels, rule.Protocol, rule.SourceIPs))
		}
	}
	balancers, _ := api.LoadBalancer.AllWithOpts(w.t.Context(), hcloud.LoadBalancerListOpts{ListOpts: own})
	for _, b := range balancers {
		lines = append(lines, fmt.Sprint("balancer ", b.ID, b.Name, b.Labels, b.Protection))
	}
	if len(walls) == 0 {
		w.t.Fatal("cluster prod has no firewall")
	}
	return lines
}

// The later file closes the API, forbids exec, protects the cluster, and adds a load balancer and a pool.
func guardedCluster() string {
	return strings.Replace(cluster(1, 1,
		"  - {name: extra, type: cx23, location: fsn1, count: 3}",
		"firewall: {api_sources: []}", "controller: {exec: false}", "delete_protection: {cluster: true}", "api: {load_balancer: {enabled: true}}",
	), "cx33, location: fsn1, count: 1", "cx33, location: fsn1, count: 1, backups: true, delete_protection: true", 1)
}

func TestRestoreOntoNewServersUndoesNothingThatCameLater(t *testing.T) {
	for _, newer := range []string{"on this machine", "on the workers", "nowhere"} {
		t.Run("the newer record is "+newer, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(1, 1))
				dana := w.elsewhere(w.grant("dana", "--role", "admin"))
				bearer, old, ca := dana.bearer(), w.backUpToFile(), w.savedCA()
				leaversKey := w.readFile(filepath.Join(filepath.Dir(old), "key.txt"))
				w.Must("access", "revoke", "dana", "--yes")
				w.Apply(guardedCluster())
				operator, args := w, []string{old}
				if newer != "on this machine" {
					operator, args = w.withOnly(old), []string{"backup", "--identity", "key"}
					operator.WriteFile("cluster.yaml", guardedCluster())
				}
				if newer == "nowhere" {
					for _, server := range w.API.Servers() {
						w.Sim().Host(server.ID).RemoveAll(layout.KeptBackupsDir)
					}
				}
				before := w.resourcesOfProd()
				w.Fault("delete-server", "prod-cp-1")

				said := operator.restored(args...)
				w.expectSaid(said, "Plan for cluster prod", "server prod-extra-3 taken back", "load-balancer prod-api taken back")
				if w.kubernetesAccepts(bearer) {
					w.t.Error("the revoked admin's kubeconfig works again")
				}
				operator.Hkctl(w.t.Context(), "status") // A credential takes a new CA at its next contact.
				if planned := strings.Contains(said, "all are rotated again"); planned != (newer != "on this machine") || planned == (operator.savedCA() == ca) {
					w.t.Errorf("the secrets must be rotated if, and only if, the backup at hand is outdated:\n%s", said)
				}
				dana.fails(2, "credential-refused", "status")
				time.Sleep(2 * time.Minute)
				w.expect("resources", w.resourcesOfProd(), before...)
				if operator.Hkctl(w.t.Context(), "exec", "prod-general-1", "--", "true").Status == 0 {
					w.t.Error("exec works again")
				}
				dana.WriteFile("later", operator.readFile(operator.backUpToFile()))
				dana.WriteFile("key", leaversKey)
				dana.fails(2, "backup-key-missing", "backup", "verify", "later", "--identity", "key")
				if newer == "nowhere" {
					w.expectSaid(said, "delete credential dana", "restore-left", "setting controller.exec")
					if strings.Contains(said, "about to be reconfigured") {
						w.t.Errorf("k3s's secrets are rotated while nodes cannot take them:\n%s", said)
					}
					w.expectSaid(operator.Hkctl(w.t.Context(), "doctor").Stdout, "prod-extra-1", "prod-extra-2", "prod-extra-3")
				}
				operator.Apply(guardedCluster())
				w.expectServers("prod-cp-2", "prod-extra-1", "prod-extra-2", "prod-extra-3", "prod-general-1")
				operator.Must("plan", "--exit-code")
			})
		})
	}
}

func TestRevokedAdminWhoRestoresDoesNotGetHerCredentialBack(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		credential := w.grant("dana", "--role", "admin")
		w.Must("access", "revoke", "dana", "--yes")
		dana := w.withOnly(w.backUpToFile())
		dana.Overrides["HKCTL_CREDENTIAL"] = credential
		w.Fault("delete-server", "prod-cp-1")
		w.expectSaid(dana.restored("backup", "--identity", "key"), "saves a new one")
		dana.fails(2, "credential-refused", "status")
	})
}

func TestBackupAndItsKeyOpenNoRunningCluster(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		other, before := w.withOnly(w.copiesHere()[0]), w.API.Resources()
		other.fails(2, "recovery-refused", "restore", "backup", "--identity", "key", "--yes")
		w.expect("resources", w.API.Resources(), before...)
		w.Must("destroy", "--yes")
		w.Apply(cluster(1, 0))
		other.fails(2, "cluster-exists", "restore", "backup", "--identity", "key", "--yes")
	})
}

// busyCluster has all that acts on Hetzner from inside Kubernetes.
func busyCluster() string {
	return cluster(1, 1, "  - {name: burst, type: cx23, location: fsn1, autoscale: {min: 1, max: 2}}", "api: {hostname: k8s.example.com}", `manifests:
  - name: shop
    content: |
      apiVersion: v1
      kind: Service
      metadata:
        name: shop
        annotations: {load-balancer.hetzner.cloud/name: shop, load-balancer.hetzner.cloud/location: fsn1}
      spec: {type: LoadBalancer, ports: [{port: 80}]}`)
}

// targetsOfProd lists the servers behind cluster prod's load balancers.
func (w world) targetsOfProd() (lines []string) {
	w.t.Helper()
	balancers, err := w.API.Client().LoadBalancer.AllWithOpts(w.t.Context(), hcloud.LoadBalancerListOpts{ListOpts: hcloud.ListOpts{LabelSelector: "hkctl/name=prod"}})
	if err != nil || len(balancers) != 2 {
		w.t.Fatalf("cluster prod has the load balancers %v: %v", balancers, err)
	}
	for _, b := range balancers {
		for _, target := range b.Targets {
			lines = append(lines, fmt.Sprint(b.Name, " to ", target.Server.Server.ID))
		}
	}
	slices.Sort(lines)
	return lines
}

// leavesProdAlone checks that work changes nothing of the busy cluster, at any moment.
func (w world) leavesProdAlone(work func()) {
	w.t.Helper()
	w.Eventually("the autoscaler's node has joined", func() bool { status := w.status(); return status.Ready && len(status.Nodes) == 3 })
	time.Sleep(time.Minute)
	resources, targets := w.resourcesOfProd(), w.targetsOfProd()
	work()
	time.Sleep(3 * time.Minute)
	w.expect("resources", w.resourcesOfProd(), resources...)
	w.expect("targets", w.targetsOfProd(), targets...)
	if status := w.status(); !status.Ready || len(status.Nodes) != 3 {
		w.t.Errorf("the first cluster: %+v", status)
	}
}

func TestSecondClusterSharesNothingWithTheFirst(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(busyCluster())
		w.keepConfigMap("precious")
		dana := w.elsewhere(w.grant("dana", "--role", "admin"))
		bearer := dana.bearer()
		var before []string
		w.leavesProdAlone(func() {
			before = w.API.Resources()
			name := w.backUp("--no-copy")
			for _, bad := range []string{"prod", "", "Drill", strings.Repeat("x", 60)} {
				if result := w.Hkctl(w.t.Context(), "restore", name, "--as", bad, "--yes"); result.Status != 2 {
					w.t.Errorf("--as %q: %+v", bad, result)
				}
			}
			w.expectSaid(w.restored(name, "--as", "drill"), "create server drill-cp-1", "Cluster drill is back and ready")
			w.expectConfigMap("precious", true)
			w.fails(2, "cluster-exists", "restore", name, "--as", "drill", "--yes")
		})
		w.Eventually("the second has a node of its own autoscaler's", func() bool {
			status := decode[scenarios.Status](w, w.Hkctl(w.t.Context(), "status", "--name", "drill", "-o", "json").Stdout)
			return status.Ready && len(status.Nodes) == 3 && status.ClusterID != w.status().ClusterID
		})
		if w.kubernetesAccepts(bearer) || strings.Contains(w.Must("access", "list", "--name", "drill"), "dana") {
			w.t.Error("the first cluster's admin gets into the second")
		}
		for _, file := range []string{layout.K3sServerToken, layout.K3sDataDir + "/server/tls/client-ca.key"} {
			if w.readOn("prod-cp-1", file) == w.readOn("drill-cp-1", file) {
				w.t.Errorf("both clusters have the same %s", file)
			}
		}
		if config := w.Must("kubeconfig", "--name", "drill"); strings.Contains(config, "k8s.example.com") {
			w.t.Errorf("the second cluster's kubeconfig leads to the first")
		}
		own, _ := filepath.Glob(filepath.Join(w.Home(), "backups", "drill.*", "*.age")) // The pattern is sound.
		w.fails(2, "backup-key-missing", "backup", "verify", own[0], "--identity", filepath.Join(filepath.Dir(w.copiesHere()[0]), "key.txt"))
		w.leavesProdAlone(func() { w.Must("destroy", "--name", "drill", "--volumes", "--yes") })
		w.expect("resources", w.API.Resources(), before...)
	})
}

func TestSecondClusterIsMadeHoweverOftenThatIsInterrupted(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		other := w.withOnly(w.copiesHere()[0])
		for limit := 100 * time.Millisecond; len(w.Sim().Datastores()) == 1 && limit < time.Minute; limit += limit / 3 {
			other.interrupted(limit, "restore", "backup", "--identity", "key", "--as", "drill", "--yes")
		}
		other.restored("backup", "--identity", "key", "--as", "drill")
		w.expectServers("drill-cp-1", "drill-general-1", "prod-cp-1", "prod-general-1")
	})
}

func TestRestoreInAnotherProjectLeavesTheFirstAlone(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(busyCluster() + "os: debian-13\n") // The other project has no snapshot.
		w.keepConfigMap("precious")
		w.leavesProdAlone(func() {
			backup, token := w.backUpToFile(), w.API.NewProjectToken()
			w.Overrides["HCLOUD_TOKEN"] = token
			w.fails(2, "cluster-exists", "restore", backup, "--yes")
			delete(w.Overrides, "HCLOUD_TOKEN")
			other := w.withOnly(backup)
			other.Overrides["HCLOUD_TOKEN"] = token
			w.expectSaid(other.restored("backup", "--identity", "key"), "back and ready")
			w.expectConfigMap("precious", true)
			other.Eventually("its autoscaler has made a node", func() bool { status := other.status(); return status.Ready && len(status.Nodes) == 3 })
		})
	})
}

func TestVerifyNamesEachUnusableCopy(t *testing.T) {
	type verdict struct {
		Name     string
		Verified bool
		Copies   []struct{ Sound bool }
	}
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		path := w.backUpToFile()
		if got := decode[verdict](w, w.Must("backup", "verify", "-o", "json")); !got.Verified || len(got.Copies) != 2 || !strings.Contains(path, got.Name) {
			w.t.Errorf("the newest: %+v", got)
		}
		other := w.withOnly(path)
		other.Must("backup", "verify", "backup", "--identity", "key")
		other.fails(2, "backup-key-missing", "backup", "verify", "backup")
		w.fails(2, "backup-unknown", "backup", "verify", "prod-19990101-000000-manual")
		content, err := os.ReadFile(path)
		if err == nil {
			err = os.WriteFile(path, content[:len(content)-1], 0o600)
		}
		if err != nil {
			w.t.Fatal(err)
		}
		if f := w.fails(1, "backup-unusable", "backup", "verify"); !strings.Contains(f.Message, path) {
			w.t.Errorf("%+v", f)
		}
		w.Must("backup", "verify", w.backups()[0].Name)
	})
}
