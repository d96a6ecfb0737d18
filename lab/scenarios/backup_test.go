package scenarios

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/hkctl/hkctl/lab"
)

const s3User, s3Password = "backups", "a-password-for-this-test"

// startS3 runs MinIO on loopback with one bucket, and returns a client and the address that the lab reaches it at.
func (w *World) startS3(program, bucket string) (*minio.Client, string) {
	w.T.Helper()
	free, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		w.T.Fatal(err)
	}
	address := free.Addr().(*net.TCPAddr).AddrPort()
	free.Close()
	dir := w.T.TempDir()
	server := exec.CommandContext(w.T.Context(), program, "server", "--quiet", "--address", address.String(), filepath.Join(dir, "data"))
	server.Env = []string{"HOME=" + dir, "MINIO_ROOT_USER=" + s3User, "MINIO_ROOT_PASSWORD=" + s3Password, "MINIO_UPDATE=off", "MINIO_BROWSER=off"}
	if err := server.Start(); err != nil {
		w.T.Fatal(err)
	}
	w.T.Cleanup(func() { _ = server.Wait() }) // The test's end kills it.
	client, err := minio.New(address.String(), &minio.Options{Creds: credentials.NewStaticV4(s3User, s3Password, ""), MaxRetries: 1})
	if err != nil {
		w.T.Fatal(err)
	}
	w.Eventually("MinIO to make a bucket", func() bool { return client.MakeBucket(w.T.Context(), bucket, minio.MakeBucketOptions{}) == nil })
	endpoint, err := w.Forward(address.Port())
	if err != nil {
		w.T.Fatal(err)
	}
	return client, endpoint
}

type backupDocument struct{ Name, Kind, Bucket, File string }

func (w *World) backUp() backupDocument {
	w.T.Helper()
	return Decode[backupDocument](w.Hkctl("backup", "create", "-o", "json").Expect(0))
}

func TestBucketAloneBringsAClusterBack(t *testing.T) {
	program, err := exec.LookPath("minio")
	if err != nil {
		t.Skip("this test needs a MinIO server on the PATH, such as conda-forge's minio-server")
	}
	t.Parallel()
	w := Start(t, lab.Options{}).With("S3_SECRET=" + s3Password)
	store, endpoint := w.startS3(program, "vault")
	file := func(bucket, more string) string {
		return clusterFile("prod", 1, 1) + fmt.Sprintf(`backup:
  s3: {endpoint: %q, bucket: %s, folder: /k3s/, insecure: true, path_style: true, access_key: %s, secret_key: {env: S3_SECRET}}
  %s
`, endpoint, bucket, s3User, more)
	}
	objects := func() (keys []string) {
		for object := range store.ListObjectsIter(t.Context(), "vault", minio.ListObjectsOptions{Recursive: true}) {
			keys = append(keys, object.Key)
		}
		return keys
	}

	w.Apply(file("mistyped", ""))
	if f := w.AwaitFinding("backup-overdue"); !slices.Contains(f.Evidence, "the store answered NoSuchBucket") {
		t.Errorf("the first backup's failure: %+v", f)
	}
	w.Eventually("the first backup to be made all the same", func() bool { return strings.Contains(w.Hkctl("backup", "list").Stdout, "-scheduled") })
	failed := w.Hkctl("backup", "create", "-o", "json").Expect(1, "backup-bucket-failing")
	if Decode[backupDocument](failed).File == "" {
		t.Errorf("a backup that missed the bucket was not kept here:\n%s", failed)
	}
	w.Apply(file("vault", ""))
	w.Eventually("all four backups to reach the bucket", func() bool { return len(objects()) == 4 && len(w.Status().Findings) == 0 })

	folder := filepath.Dir(objects()[0])
	for _, name := range []string{"prod-20200101-000000-scheduled.tar.gz.age", "notes.txt"} {
		if _, err := store.PutObject(t.Context(), "vault", folder+"/"+name, strings.NewReader("old"), 3, minio.PutObjectOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	w.Apply(file("vault", "retention: 1"))
	w.Eventually("all but the newest backup of each kind, and nothing else, to be pruned", func() bool {
		return len(objects()) == 4 && !strings.Contains(strings.Join(objects(), " "), "20200101")
	})

	made := w.backUp()
	if made.Bucket == "" || made.File != "" || !strings.HasPrefix(folder, "k3s/prod-") {
		t.Errorf("the backup %+v is in %s", made, folder)
	}
	copies, _ := filepath.Glob(filepath.Join(w.Home(), "backups", "*", "*.age")) // The pattern is sound.
	for _, path := range copies {
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
	}
	w.Fault("delete-server", "prod-cp-1")
	w.Hkctl("backup", "list").Expect(0, made.Name)
	w.Hkctl("restore", made.Name, "--yes").Expect(0, "is back and ready")
	w.ExpectServers("prod-cp-2", "prod-general-1")

	// The new controller has only the bucket's copy of this one.
	w.Hkctl("restore", Decode[backupDocument](failed).Name, "--yes").Expect(0, "is back and ready")
	w.Hkctl("backup", "delete", made.Name, "--yes").Expect(0)
	if left := strings.Join(objects(), " "); strings.Contains(left, made.Name) {
		t.Errorf("after a delete the bucket has %s", left)
	}
}

func TestDeletedConfigMapIsBackAfterARestore(t *testing.T) {
	w := kubernetes(t)
	w.Apply(clusterFile("prod", 3, 1) + lean)
	identity := func(server string) string {
		return w.kubectlOn(server, "get", "namespace", "kube-system", "-o", "jsonpath={.metadata.uid}")
	}
	founded := identity("prod-cp-1")
	w.kubectlOn("prod-cp-1", "create", "configmap", "precious", "--from-literal=answer=42")
	name := w.backUp().Name
	if files := w.Hkctl("exec", w.Status().Controller, "--", "ls", "/var/lib/rancher/k3s/server/db/snapshots").Expect(0).Stdout; strings.Contains(files, "hkctl") {
		t.Errorf("k3s's snapshot is left: %s", files)
	}
	expectBack := func(result Result, controlPlanes ...string) {
		t.Helper()
		t.Logf("%s", result.Expect(0, "is back and ready"))
		w.ExpectServers(append(controlPlanes, "prod-general-1")...)
		for _, server := range controlPlanes {
			if answer := w.kubectlOn(server, "get", "configmap", "precious", "-o", "jsonpath={.data.answer}"); answer != "42" || identity(server) != founded {
				t.Fatalf("on %s the ConfigMap says %q, in the cluster %s, which was %s", server, answer, identity(server), founded)
			}
		}
	}
	lose := func(servers ...string) {
		for _, server := range servers {
			w.Fault("delete-server", server)
		}
	}

	w.kubectlOn("prod-cp-1", "delete", "configmap", "precious")
	expectBack(w.Hkctl("restore", name, "--yes"), "prod-cp-1", "prod-cp-2", "prod-cp-3")

	w.kubectlOn("prod-cp-1", "delete", "configmap", "precious")
	lose("prod-cp-1", "prod-cp-2", "prod-cp-3")
	expectBack(w.Hkctl("restore", name, "--yes"), "prod-cp-4", "prod-cp-5", "prod-cp-6")
	// The worker's Ready could be the snapshot's; a pod that answers cannot.
	w.expectPodTraffic("prod-cp-4", "prod-general-1")

	lose("prod-cp-4", "prod-cp-5")
	w.Eventually("etcd to lose its quorum", func() bool {
		_, err := w.Kubectl(t.Context(), "prod-cp-6", "get", "configmap", "precious", "--request-timeout=3s")
		return err != nil
	})
	expectBack(w.Hkctl("recover", "--yes"), "prod-cp-6", "prod-cp-7", "prod-cp-8")
}

// It also runs on a real k3s.
func TestConfigMapIsBackAfterADestroyAndInASecondCluster(t *testing.T) {
	w := kubernetes(t)
	w.Apply(clusterFile("prod", 1, 1) + lean)
	w.kubectlOn("prod-cp-1", "create", "configmap", "precious", "--from-literal=answer=42")
	w.Hkctl("backup", "verify").Expect(0)
	backup := Decode[struct{ Backup string }](w.Hkctl("destroy", "--yes", "-o", "json").Expect(0)).Backup
	w.ExpectServers()

	for name, path := range map[string]string{"backup": backup, "key": filepath.Join(filepath.Dir(backup), "key.txt")} {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		w.Write(name, string(content))
	}
	w = w.With("HKCTL_HOME=" + t.TempDir())
	expectAnswer := func(server string) {
		t.Helper()
		if answer := w.kubectlOn(server, "get", "configmap", "precious", "-o", "jsonpath={.data.answer}"); answer != "42" {
			t.Fatalf("on %s the ConfigMap says %q", server, answer)
		}
	}
	t.Logf("%s", w.Hkctl("restore", "backup", "--identity", "key", "--yes").Expect(0, "is back and ready"))
	w.ExpectServers("prod-cp-2", "prod-general-2")
	expectAnswer("prod-cp-2")
	w.Hkctl("plan", "--exit-code").Expect(0)

	w.kubectlOn("prod-cp-2", "create", "service", "loadbalancer", "shop", "--tcp=80")
	serviceUID := func(server string) string {
		return w.kubectlOn(server, "get", "service", "shop", "-o", "jsonpath={.metadata.uid}")
	}
	t.Logf("%s", w.Hkctl("restore", w.backUp().Name, "--as", "drill", "--yes").Expect(0, "is back and ready"))
	w.ExpectServers("drill-cp-1", "drill-general-1", "prod-cp-2", "prod-general-2")
	expectAnswer("drill-cp-1")
	if uid := serviceUID("drill-cp-1"); uid == serviceUID("prod-cp-2") {
		t.Errorf("both clusters' Services have the UID %s, and so one load balancer", uid)
	}
	w.AwaitReady()
}
