package virtual

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"maps"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/hkctl/hkctl/lab/labtest"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
)

func (w world) grant(name string, flags ...string) string {
	w.t.Helper()
	return w.Must(append([]string{"access", "grant", name, "--yes"}, flags...)...)
}

// elsewhere returns the world as seen from another machine, which has no file and no saved credential.
func (w world) elsewhere(credential string) world {
	other := *w.Lab
	other.Dir, other.Overrides = w.t.TempDir(), maps.Clone(w.Overrides)
	other.Overrides["HKCTL_HOME"], other.Overrides["HKCTL_CREDENTIAL"] = w.t.TempDir(), credential
	return world{&other, w.t}
}

// bearer returns the token in a new kubeconfig, which must hold no key.
func (w world) bearer() string {
	w.t.Helper()
	config := w.Must("kubeconfig")
	token := regexp.MustCompile(`token: (\S+)`).FindStringSubmatch(config)
	if token == nil || strings.Contains(config, "client-key") {
		w.t.Fatalf("not a revocable kubeconfig:\n%s", config)
	}
	return token[1]
}

func (w world) kubernetesAccepts(token string) bool {
	_, ok := w.newestEtcd().Kubernetes.Authenticate(token)
	return ok
}

// watch runs `status --watch` in the background.
func (w world) watch() <-chan labtest.Result {
	ended := make(chan labtest.Result, 1)
	go func() { ended <- w.Hkctl(w.t.Context(), "status", "--watch", "-o", "json") }()
	time.Sleep(5 * time.Second)
	if len(ended) > 0 {
		w.t.Fatalf("the watch ended early: %+v", <-ended)
	}
	return ended
}

func (w world) expectCutOff(watch <-chan labtest.Result, within time.Duration, reason string) {
	w.t.Helper()
	select {
	case result := <-watch:
		if result.Status != 2 || !strings.Contains(result.Stdout, reason) {
			w.t.Errorf("the watch ended with %+v", result)
		}
	case <-time.After(within):
		w.t.Fatalf("the watch is still open after %s", within)
	}
	if f := w.fails(2, "credential-refused", "status"); !strings.Contains(f.Message, reason) {
		w.t.Errorf("%+v", f)
	}
}

func TestRevokedCredentialStopsWorkingAtOnce(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 0))
		dana, ci := w.elsewhere(w.grant("dana", "--role", "admin")), w.elsewhere(w.grant("ci"))
		token, bystander, watch := dana.bearer(), ci.bearer(), dana.watch()
		if account, _ := w.etcd().Kubernetes.Authenticate(token); !account.Admin {
			w.t.Fatalf("an admin's kubeconfig stands for %+v", account)
		}
		w.Must("access", "revoke", "dana", "--yes")
		if w.kubernetesAccepts(token) || !w.kubernetesAccepts(bystander) {
			w.t.Error("Kubernetes must refuse dana's token, and no other")
		}
		dana.expectCutOff(watch, time.Second, "has been revoked")

		// The name is free again, and brings nothing back.
		w.elsewhere(w.grant("dana", "--role", "admin")).bearer()
		dana.fails(2, "credential-refused", "status")
		if w.kubernetesAccepts(token) {
			w.t.Error("the old token works again")
		}
	})
}

func TestCredentialExpires(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		brief := w.elsewhere(w.grant("brief", "--expires", "1m"))
		token, watch := brief.bearer(), brief.watch()
		brief.expectCutOff(watch, time.Minute, "has expired")
		if took := w.Eventually("its kubeconfig ends too", func() bool { return !w.kubernetesAccepts(token) }); took > 3*time.Second {
			w.t.Errorf("the kubeconfig lasted %s longer", took)
		}
		if list := w.Must("access", "list"); !strings.Contains(list, "(expired)") {
			w.t.Errorf("the list does not say so:\n%s", list)
		}
		w.elsewhere(w.grant("brief")).Must("status")
	})
}

func TestKubeconfigIsRevokedOnceKubernetesIsBack(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		token := w.elsewhere(w.grant("dana")).bearer()
		w.Fault("stop-agent", "prod-cp-1")
		w.Fault("stop-unit", "prod-cp-1", "k3s.service")
		w.fails(0, "kubeconfig-unrevoked", "access", "revoke", "dana", "--yes")
		w.Fault("reset", "prod-cp-1")
		w.Eventually("the token is refused", func() bool { return !w.kubernetesAccepts(token) })
	})
}

// dialAs connects to a controller with a credential, in hkctl's place.
func (w world) dialAs(credential string) *grpc.ClientConn {
	w.t.Helper()
	_, encoded, _ := strings.Cut(strings.TrimSpace(credential), ":")
	text, _ := base64.RawURLEncoding.DecodeString(encoded) // What is not decoded is not JSON either.
	saved := decode[struct {
		CA          string
		Operator    struct{ Certificate, Key string }
		Controllers []string
	}](w, string(text))
	own, err := tls.X509KeyPair([]byte(saved.Operator.Certificate), []byte(saved.Operator.Key))
	if err != nil {
		w.t.Fatal(err)
	}
	config, err := identity.ClientTLS([]byte(saved.CA), &own)
	if err != nil {
		w.t.Fatal(err)
	}
	conn, err := grpc.NewClient("passthrough:///"+saved.Controllers[0], grpc.WithTransportCredentials(credentials.NewTLS(config)),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return w.Dial(ctx, "tcp", address) }))
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { conn.Close() })
	return conn
}

func TestViewerIsRefusedEachAdminMethod(t *testing.T) {
	// Any method that is added later counts as an admin's until it is listed here.
	looking := []string{"Info", "Plan", "Status", "Events", "Logs", "Describe", "Kubeconfig", "RolloutStatus", "ListCredentials", "ListBackups", "History", "Export"}
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		credential := w.grant("dashboard")
		conn := w.dialAs(credential)
		for _, service := range []grpc.ServiceDesc{hkctlv1.ClusterService_ServiceDesc, hkctlv1.AccessService_ServiceDesc, hkctlv1.BackupService_ServiceDesc} {
			var names []string
			for _, method := range service.Methods {
				names = append(names, method.MethodName)
			}
			for _, stream := range service.Streams {
				names = append(names, stream.StreamName)
			}
			for _, name := range slices.DeleteFunc(names, func(name string) bool { return slices.Contains(looking, name) }) {
				err := conn.Invoke(w.t.Context(), "/"+service.ServiceName+"/"+name, new(emptypb.Empty), new(emptypb.Empty))
				w.refused(name, err, codes.PermissionDenied, " may ")
			}
		}
		viewer := w.elsewhere(credential)
		for _, command := range []string{"status", "events", "logs prod-cp-1", "access list", "rollout status", "config export"} {
			viewer.Must(strings.Fields(command)...)
		}
		viewer.fails(2, "admin-needed", "access", "grant", "friend", "--role", "admin", "--yes")
		if account, ok := w.etcd().Kubernetes.Authenticate(viewer.bearer()); !ok || account.Admin {
			w.t.Errorf("a viewer's kubeconfig stands for %+v", account)
		}
	})
}

func TestTeammateTakesOver(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1))
		founder := decode[struct{ Credentials []struct{ Name string } }](w, w.Must("access", "list", "-o", "json")).Credentials[0].Name
		w.fails(2, "last-admin", "access", "revoke", founder, "--yes")
		credential := w.grant("dana", "--role", "admin", "--expires", "10d")
		// Every address in the credential dies.
		w.Must("node", "replace", "prod-cp-1", "prod-cp-2", "prod-cp-3", "--yes")

		dana := w.elsewhere(credential)
		file := dana.Must("config", "export")
		dana.Apply(strings.Replace(file, "count: 1", "count: 2", 1))
		w.expectServers("prod-cp-4", "prod-cp-5", "prod-cp-6", "prod-general-1", "prod-general-2")
		dana.fails(0, "rotation-advised", "access", "revoke", founder, "--yes")
		w.fails(2, "credential-refused", "status")
		dana.fails(0, "admins-expiring", "doctor")
		if files, _ := os.ReadDir(dana.Overrides["HKCTL_HOME"] + "/clusters"); len(files) > 0 {
			w.t.Errorf("a credential from the environment left %v on the disk", files)
		}

		var trail []string
		for _, event := range decode[struct {
			Events []struct{ Actor, Kind string }
		}](w, dana.Must("events", "--audit", "-o", "json")).Events {
			if !strings.HasPrefix(event.Kind, "backup-") {
				trail = append(trail, strings.Replace(event.Actor, founder, "founder", 1)+" "+event.Kind)
			}
		}
		w.expect("the audit trail", trail, "founder claimed", "founder access-granted", "founder node-queued", "dana applied", "dana access-revoked")
	})
}

func TestCredentialFromAFile(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		first, second, laptop := w.grant("dana"), w.grant("dana-admin", "--role", "admin"), w.elsewhere("")
		laptop.WriteFile("first", "\ufeff"+strings.TrimSpace(first)+"\r\n")
		laptop.WriteFile("second", second)
		laptop.WriteFile("cut", second[:500])
		laptop.Overrides["HKCTL_CREDENTIAL_FILE"] = "cut"
		laptop.fails(2, "credential-malformed", "status")
		laptop.Overrides["HKCTL_CREDENTIAL_FILE"] = "first"
		laptop.Must("status")

		laptop.Overrides["HKCTL_CREDENTIAL_FILE"] = ""
		laptop.fails(2, "cluster-unknown", "status")
		laptop.Must("access", "import", "first")
		laptop.fails(2, "not-confirmed", "access", "import", "second")
		laptop.fails(2, "admin-needed", "rollout", "pause")
		laptop.Must("access", "import", "second", "--yes")
		laptop.Must("rollout", "pause")
	})
}

func TestMistakesAboutCredentialsChangeNothing(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		w.grant("dana")
		before := w.Must("access", "list")
		for command, code := range map[string]string{
			"grant dana --yes": "grant-refused", "grant Dana/x --yes": "grant-refused", "grant ci": "not-confirmed",
			"grant ci --yes --role root": "usage", "grant ci --yes --expires 0s": "usage", "revoke nobody --yes": "credential-unknown", "revoke dana": "not-confirmed",
		} {
			w.fails(2, code, strings.Fields("access "+command)...)
		}
		if after := w.Must("access", "list"); after != before {
			w.t.Errorf("before:\n%safter:\n%s", before, after)
		}
	})
}
