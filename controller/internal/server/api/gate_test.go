package api

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	grpcpeer "google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/timestamppb"

	ct "github.com/hkctl/hkctl/controller/internal/adapter/clusterstate/clustertest"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/server/enrol"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
	"github.com/hkctl/hkctl/proto/version"
)

func TestThePolicyListsExactlyTheProtocolsMethods(t *testing.T) {
	var methods []string
	protoregistry.GlobalFiles.RangeFilesByPackage("hkctl.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				methods = append(methods, fmt.Sprintf("/%s/%s", service.FullName(), service.Methods().Get(j).Name()))
			}
		}
		return true
	})
	slices.Sort(methods)
	if listed := slices.Sorted(maps.Keys(policy)); !slices.Equal(listed, methods) {
		t.Errorf("the policy lists\n%v\nand the protocol has\n%v", listed, methods)
	}
}

func TestViewersChangeNothingAndStrangersOnlyEnrol(t *testing.T) {
	for method, rule := range policy {
		if rule.callers&viewer != 0 && rule.scope == activeOnly {
			t.Errorf("a viewer may call %s, which changes something", method)
		}
		if rule.callers&anonymous != 0 && !strings.HasPrefix(method, "/hkctl.v1.EnrolmentService/") {
			t.Errorf("anyone may call %s", method)
		}
	}
}

// newGate returns a cluster's gate, and a connection for each kind of caller.
func newGate(t *testing.T) (*gate, map[string]context.Context) {
	s := ct.New(t, 1, 1)
	ca, err := pki.NewCA(s.ClusterId)
	otherCA, otherErr := pki.NewCA(s.ClusterId)
	ct.Must(t, errors.Join(err, otherErr))
	s.Secrets.CaCertificate = ca.Pair.Certificate
	callers := map[string]context.Context{"nobody": t.Context()}
	connect := func(who string, ca *pki.CA, kind identity.Kind, name, release string) (keyHash []byte) {
		pair, err := ca.IssuePair(identity.Identity{Cluster: s.ClusterId, Kind: kind, Name: name}, s.Now.Add(time.Hour))
		ct.Must(t, err)
		leaf, err := pair.Leaf()
		ct.Must(t, err)
		info := new(handshake)
		info.State.PeerCertificates = []*x509.Certificate{leaf}
		ctx := metadata.NewIncomingContext(t.Context(), metadata.Pairs(version.Header, release))
		callers[who] = grpcpeer.NewContext(ctx, &grpcpeer.Peer{Addr: &net.TCPAddr{}, AuthInfo: info})
		return identity.KeyHash(leaf.RawSubjectPublicKeyInfo)
	}
	operator := func(who string, ca *pki.CA, access hkctlv1.Access, release string, lasts time.Duration) {
		s.Credentials = append(s.Credentials, &hkctlv1.Credential{
			Name: who, Access: access, KeyHash: connect(who, ca, identity.Operator, who, release), ExpiresAt: timestamppb.New(s.Now.Add(lasts)),
		})
	}
	operator("admin", ca, hkctlv1.Access_ACCESS_ADMIN, ct.Version, time.Minute)
	operator("viewer", ca, hkctlv1.Access_ACCESS_VIEWER, ct.Version, time.Minute)
	operator("expired", ca, hkctlv1.Access_ACCESS_ADMIN, ct.Version, -time.Minute)
	operator("older", ca, hkctlv1.Access_ACCESS_ADMIN, "v1.1.0", time.Minute)
	operator("foreign", otherCA, hkctlv1.Access_ACCESS_ADMIN, ct.Version, time.Minute)
	connect("revoked", ca, identity.Operator, "admin", ct.Version)
	connect("peer", ca, identity.Controller, ct.CP2, "")
	connect("superseded", ca, identity.Node, "2", "")
	node.Enrol(s.Nodes[ct.Web1], connect("agent", ca, identity.Node, "2", ""), s.Now)
	shared := s.Start(nil)
	return &gate{Shared: shared, version: ct.Version, registrar: enrol.New(shared, nil), streams: map[*guardedStream]struct{}{}}, callers
}

const (
	applyMethod  = hkctlv1.ClusterService_Apply_FullMethodName
	statusMethod = hkctlv1.ClusterService_Status_FullMethodName
	reportMethod = hkctlv1.NodeService_Report_FullMethodName
)

func TestTheGateAdmitsByCallerAndStanding(t *testing.T) {
	g, callers := newGate(t)
	active, leaderless, following := observed.Standing{Active: true}, observed.Standing{}, observed.Standing{Redirect: []string{"elsewhere"}}
	for _, c := range []struct {
		who, method string
		standing    observed.Standing
		want        codes.Code
	}{
		{"admin", applyMethod, active, codes.OK},
		{"admin", "/hkctl.v1.ClusterService/Unlisted", active, codes.PermissionDenied},
		{"admin", reportMethod, active, codes.PermissionDenied},
		{"admin", hkctlv1.BootstrapService_Claim_FullMethodName, active, codes.PermissionDenied},
		{"viewer", statusMethod, active, codes.OK},
		{"viewer", hkctlv1.ClusterService_Exec_FullMethodName, active, codes.PermissionDenied},
		{"viewer", hkctlv1.BackupService_BackupKey_FullMethodName, active, codes.PermissionDenied},
		{"expired", statusMethod, active, codes.Unauthenticated},
		{"revoked", statusMethod, active, codes.Unauthenticated},
		{"foreign", statusMethod, active, codes.Unauthenticated},
		{"nobody", statusMethod, active, codes.Unauthenticated},
		{"nobody", hkctlv1.EnrolmentService_Enrol_FullMethodName, active, codes.OK},
		{"older", statusMethod, active, codes.OK},
		{"older", applyMethod, active, codes.InvalidArgument},
		{"agent", reportMethod, active, codes.OK},
		{"agent", statusMethod, active, codes.PermissionDenied},
		{"superseded", reportMethod, active, codes.Unauthenticated},
		{"peer", applyMethod, active, codes.PermissionDenied},

		{"admin", statusMethod, leaderless, codes.OK},
		{"admin", applyMethod, leaderless, codes.Unavailable},
		{"admin", statusMethod, following, codes.Unavailable},
		{"admin", hkctlv1.BackupService_Recover_FullMethodName, following, codes.OK},
		{"superseded", reportMethod, following, codes.Unavailable},
	} {
		g.Observed.SetStanding(c.standing.Active, c.standing.Redirect)
		if _, _, err := g.admit(callers[c.who], c.method); status.Code(err) != c.want {
			t.Errorf("%s calls %s, active %t, redirect %v: got %v, want %v", c.who, c.method, c.standing.Active, c.standing.Redirect, err, c.want)
		}
	}
}

func TestOnlyAControllerMayCallForAnOperator(t *testing.T) {
	g, callers := newGate(t)
	g.Observed.SetStanding(true, nil)
	for _, c := range []struct {
		through, who, method string
		want                 codes.Code
	}{
		{"peer", "admin", applyMethod, codes.OK},
		{"peer", "viewer", statusMethod, codes.OK},
		{"peer", "viewer", applyMethod, codes.PermissionDenied},
		{"peer", "revoked", statusMethod, codes.Unauthenticated},
		{"peer", "expired", statusMethod, codes.Unauthenticated},
		{"peer", "foreign", statusMethod, codes.Unauthenticated},
		{"peer", "agent", reportMethod, codes.PermissionDenied},
		{"viewer", "admin", applyMethod, codes.PermissionDenied},
		{"agent", "admin", applyMethod, codes.PermissionDenied},
		{"nobody", "admin", applyMethod, codes.Unauthenticated},
	} {
		ctx, _, err := g.admit(metadata.NewIncomingContext(callers[c.through], metadata.Pairs(version.Header, ct.Version,
			identity.CallerHeader, string(connection(callers[c.who]).certificate.Raw), identity.CallerAddressHeader, "192.0.2.7")), c.method)
		if status.Code(err) != c.want {
			t.Errorf("%s calls %s for %s: got %v, want %v", c.through, c.method, c.who, err, c.want)
		} else if seen := callerOf(ctx); err == nil && (seen.name != c.who || seen.source.String() != "192.0.2.7") {
			t.Errorf("the call of %s passes for that of %s at %s", c.who, seen.name, seen.source)
		}
	}
}

type idleStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s idleStream) Context() context.Context { return s.ctx }

func TestAnOpenStreamEndsWithItsCallersRight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, callers := newGate(t)
		ct.Background(t, g.guard)
		began := time.Now()
		check := func(who, method string, endsAfter time.Duration) {
			err := g.stream(nil, idleStream{ctx: callers[who]}, &grpc.StreamServerInfo{FullMethod: method}, func(_ any, stream grpc.ServerStream) error {
				sleep.For(stream.Context(), time.Hour)
				return nil
			})
			if late := time.Since(began) - endsAfter; status.Code(err) != codes.Unauthenticated || late < 0 || late > 2*time.Second {
				t.Errorf("the %s's stream ended after %s with %v", who, time.Since(began), err)
			}
		}
		var streams sync.WaitGroup
		streams.Go(func() { check("viewer", statusMethod, time.Minute) })
		streams.Go(func() { check("agent", reportMethod, 10*time.Second) })
		time.Sleep(10 * time.Second)
		ct.Must(t, g.Store.UpdateNode(t.Context(), ct.Web1, func(n *hkctlv1.NodeRecord) { node.Lose(n) }))
		streams.Wait()
	})
}
