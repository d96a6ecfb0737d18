package virtual

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	cloudinit "github.com/hkctl/hkctl/cloud-init"
	"github.com/hkctl/hkctl/lab/machine"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
	"github.com/hkctl/hkctl/proto/layout"
)

func (w world) server(name string) machine.Server {
	w.t.Helper()
	server, err := w.Server(name)
	if err != nil {
		w.t.Fatal(err)
	}
	return server
}

// join returns what any process on a server can read of its user data.
func (w world) join(name string) layout.Join {
	w.t.Helper()
	userData, err := cloudinit.Parse(w.server(name).UserData)
	if err != nil {
		w.t.Fatal(err)
	}
	return userData.Join
}

// line is a connection from a lab machine to a controller, made by the test in the agent's place.
type line struct {
	*grpc.ClientConn
	w   world
	key *ecdsa.PrivateKey
}

func (w world) newKey() *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		w.t.Fatal(err)
	}
	return key
}

func (w world) dial(from, controller string, key *ecdsa.PrivateKey, certificate []byte) line {
	w.t.Helper()
	var own *tls.Certificate
	if certificate != nil {
		own = &tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key}
	}
	config, err := identity.ClientTLS([]byte(w.join(controller).CA), own)
	if err != nil {
		w.t.Fatal(err)
	}
	source, address := w.server(from).ID, net.JoinHostPort(w.server(controller).PublicIPv4.String(), "7443")
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(credentials.NewTLS(config)),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return w.Sim().DialFrom(ctx, source, address)
		}))
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { conn.Close() })
	return line{conn, w, key}
}

func (l line) request() []byte {
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, l.key)
	if err != nil {
		l.w.t.Fatal(err)
	}
	return request
}

func (l line) enrol(token string) ([]byte, error) {
	reply, err := hkctlv1.NewEnrolmentServiceClient(l).Enrol(l.w.t.Context(), &hkctlv1.EnrolRequest{Token: token, CertificateRequest: l.request()})
	return reply.GetCertificate(), err
}

func (l line) desired(serverID int64) (*hkctlv1.DesiredState, error) {
	stream, err := hkctlv1.NewNodeServiceClient(l).WatchDesired(l.w.t.Context(), &hkctlv1.WatchDesiredRequest{ServerId: serverID})
	if err != nil {
		return nil, err
	}
	reply, err := stream.Recv()
	return reply.GetState(), err
}

// approve stops a node's agent, and lets its server enrol once more.
func (w world) approve(name string) {
	w.t.Helper()
	w.Fault("stop-agent", name)
	w.Eventually(name+" is approved", func() bool {
		return w.Hkctl(w.t.Context(), "node", "approve", name, "--name", strings.Split(name, "-")[0]).Status == 0
	})
}

// asNode takes a node's place, with the operator's approval, and returns its key and certificate.
func (w world) asNode(name, controller string) (*ecdsa.PrivateKey, []byte) {
	w.t.Helper()
	w.approve(name)
	key := w.newKey()
	certificate, err := w.dial(name, controller, key, nil).enrol(w.join(name).Token)
	if err != nil {
		w.t.Fatal(err)
	}
	return key, certificate
}

func (w world) refused(what string, err error, want codes.Code, reason string) {
	w.t.Helper()
	if status.Code(err) != want || !strings.Contains(err.Error(), reason) {
		w.t.Errorf("%s: got %v, want %v because of %q", what, err, want, reason)
	}
}

func TestNoCertificateIsRefused(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		anonymous := w.dial("prod-general-1", "prod-cp-1", w.newKey(), nil)
		_, err := anonymous.desired(0)
		w.refused("desired state", err, codes.Unauthenticated, "needs a client certificate")
		_, err = hkctlv1.NewClusterServiceClient(anonymous).Kubeconfig(w.t.Context(), &hkctlv1.KubeconfigRequest{})
		w.refused("kubeconfig", err, codes.Unauthenticated, "needs a client certificate")
		_, err = hkctlv1.NewBootstrapServiceClient(anonymous).Claim(w.t.Context(), &hkctlv1.ClaimRequest{})
		w.refused("claim", err, codes.Unauthenticated, "needs a client certificate")
		_, err = anonymous.enrol("a guess")
		w.refused("enrolment", err, codes.PermissionDenied, "not one of this cluster's")
	})
}

func TestAnotherClustersCertificateIsRefused(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(strings.Replace(cluster(1, 1), "name: prod", "name: other", 1))
		w.Apply(cluster(1, 1))
		key, certificate := w.asNode("other-general-1", "other-cp-1")
		if _, err := w.dial("other-general-1", "other-cp-1", key, certificate).desired(0); err != nil {
			w.t.Fatalf("in its own cluster: %v", err)
		}
		_, err := w.dial("other-general-1", "prod-cp-1", key, certificate).desired(0)
		w.refused("desired state", err, codes.Unauthenticated, "not from this cluster")
	})
}

func TestUsedTokenWithANewKeyIsRefused(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		second := w.dial("prod-general-1", "prod-cp-1", w.newKey(), nil)
		_, err := second.enrol(w.join("prod-general-1").Token)
		w.refused("enrolment", err, codes.PermissionDenied, "already enrolled with another key")
		_, err = hkctlv1.NewEnrolmentServiceClient(second).Renew(w.t.Context(),
			&hkctlv1.RenewRequest{ServerId: w.server("prod-general-1").ID, CertificateRequest: second.request()})
		w.refused("renewal", err, codes.PermissionDenied, "not the recorded one")
	})
}

func TestServerHasOneValidKey(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		oldKey, oldCertificate := w.asNode("prod-general-1", "prod-cp-1")
		if _, err := w.dial("prod-general-1", "prod-cp-1", oldKey, nil).enrol(w.join("prod-general-1").Token); err != nil {
			w.t.Errorf("enrolling again with the same key: %v", err)
		}
		w.asNode("prod-general-1", "prod-cp-1")
		_, err := w.dial("prod-general-1", "prod-cp-1", oldKey, oldCertificate).desired(0)
		w.refused("the earlier key", err, codes.Unauthenticated, "not the recorded one")
	})
}

func TestValidTokenFromTheWrongAddressOrTooLateIsRefused(t *testing.T) {
	inWorld(t, func(w world) {
		w.Fault("never-dials", "prod-general-2")
		w.WriteFile("cluster.yaml", cluster(1, 2, "controller: {boot_timeout: 20s}"))
		w.fails(1, "node-never-dialled", "apply", "--yes")
		token := w.join("prod-general-2").Token
		_, err := w.dial("prod-general-1", "prod-cp-1", w.newKey(), nil).enrol(token)
		w.refused("from another server", err, codes.PermissionDenied, "which Hetzner does not give")

		w.Fault("power-off", "prod-general-1")
		w.Fault("power-off", "prod-general-2")
		w.Fault("power-off", "prod-cp-1")
		time.Sleep(61 * time.Minute)
		w.Fault("heal", "prod-general-2")
		for _, name := range []string{"prod-cp-1", "prod-general-1", "prod-general-2"} {
			w.Fault("power-on", name)
		}
		time.Sleep(20 * time.Second)
		w.fails(1, "node-enrolment-refused", "doctor")
		w.Must("node", "approve", "prod-general-2")
		w.awaitReady()
	})
}

func TestNodeReadsOnlyItsOwnState(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		key, certificate := w.asNode("prod-general-1", "prod-cp-1")
		node, ctx := w.dial("prod-general-1", "prod-cp-1", key, certificate), w.t.Context()
		own, err := node.desired(0)
		if err != nil || own.GetNodeName() != "prod-general-1" {
			w.t.Fatalf("its own state: %v, %v", own.GetNodeName(), err)
		}
		serverToken, err := w.Sim().Host(w.server("prod-cp-1").ID).ReadFile(layout.K3sServerToken)
		_, password, found := strings.Cut(strings.TrimSpace(string(serverToken)), "::server:")
		if err != nil || !found || strings.Contains(own.String(), password) {
			w.t.Errorf("a worker's state has the server's token, or that cannot be told: %v", err)
		}

		_, err = node.desired(w.server("prod-cp-1").ID)
		w.refused("another node's state", err, codes.PermissionDenied, "may not read the state")
		download, err := hkctlv1.NewNodeServiceClient(node).Download(ctx, &hkctlv1.DownloadRequest{Sha256: strings.Repeat("a", 64)})
		if err == nil {
			_, err = download.Recv()
		}
		w.refused("a file that is not its own", err, codes.PermissionDenied, "does not name that file")
		_, err = hkctlv1.NewBootstrapServiceClient(node).Claim(ctx, &hkctlv1.ClaimRequest{})
		w.refused("claim", err, codes.PermissionDenied, "only an operator")
	})
}

func TestNodeMayCallNoOperatorsMethod(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		key, certificate := w.asNode("prod-general-1", "prod-cp-1")
		node, service := w.dial("prod-general-1", "prod-cp-1", key, certificate), hkctlv1.ClusterService_ServiceDesc
		var methods []string
		for _, method := range service.Methods {
			methods = append(methods, method.MethodName)
		}
		for _, stream := range service.Streams {
			methods = append(methods, stream.StreamName)
		}
		for _, method := range methods {
			// Any request may be empty.
			err := node.Invoke(w.t.Context(), "/"+service.ServiceName+"/"+method, &hkctlv1.InfoRequest{}, &hkctlv1.InfoResponse{})
			w.refused(method, err, codes.PermissionDenied, "a node may not call")
		}
	})
}
